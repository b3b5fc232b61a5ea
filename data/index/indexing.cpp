#include "data/index/indexing.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/index/listing.h"
#include "data/index/shards/pattern.h"
#include "data/index/spelling.h"

namespace qat {
namespace {

bool is_numbered(const RawSplit& split) {
  return split.may_be_numbers && std::ranges::all_of(split.labels, [](const Label& label) {
           return class_number(label.text) >= 0;
         });
}

ClassNames numbered_classes(const RawSplit& split) {
  ClassNames names;
  for (const Label& label : split.labels) {
    const int64_t number = class_number(label.text);
    if (number >= kMaxClasses) {
      throw InputError("{}: class {} is past the limit of {}. Count classes from 0", label.origin,
                       number, kMaxClasses);
    }
    while (std::ssize(names) <= number) names.push_back(std::to_string(names.size()));
  }
  return names;
}

// What spreadsheets and pandas write where they have no value.
bool is_missing_value(std::string_view text) {
  const std::string word = lower_case(text);
  return word == "nan" || word == "n/a" || word == "#n/a" ||
         (word.starts_with('#') && (word.ends_with('!') || word.ends_with('?')));
}

// Among names these may be classes, as North America is.
bool is_missing_number(std::string_view text) {
  constexpr auto kWords = std::to_array<std::string_view>({"-1", "na", "null", "none", "?", "-"});
  return std::ranges::count(kWords, lower_case(text)) > 0;
}

// Either would become a class, and one among numbers would turn those into names, in another order.
void report_slips(const RawSplit& split, const ProblemHandler& on_problem) {
  if (!split.may_be_numbers) return;
  const auto is_number = [](const Label& label) { return class_number(label.text) >= 0; };
  const int64_t numbers = std::ranges::count_if(split.labels, is_number);
  const bool has_one_word = numbers > 1 && numbers + 1 == std::ssize(split.labels);
  for (const Label& label : split.labels) {
    const bool stands_out =
        has_one_word && !is_number(label) && (label.images == 1 || is_missing_number(label.text));
    if (!stands_out && !is_missing_value(label.text)) continue;
    on_problem(
        fmt::format("{}: '{}' does not look like one of the classes. Correct it, or if it is one, "
                    "list them all in data.classes",
                    label.origin, label.text));
  }
}

// A class that is spelled in several ways takes the most frequent.
ClassNames named_classes(const RawSplit& split, CaseVariants case_variants,
                         const ProblemHandler& on_problem) {
  const auto spelling = case_variants == CaseVariants::kKeep ? plain_spelling : caseless_spelling;
  report_slips(split, on_problem);
  std::map<std::string, const Label*> classes;
  for (const Label& label : split.labels) {
    const Label*& chosen = classes.try_emplace(spelling(label.text), &label).first->second;
    if (case_variants == CaseVariants::kStop &&
        plain_spelling(chosen->text) != plain_spelling(label.text)) {
      on_problem(fmt::format(
          "{}: '{}' differs only in letter case from '{}' ({}). Set data.case_variants to merge "
          "if they are one class, or to keep if they are two",
          label.origin, label.text, chosen->text, chosen->origin));
    }
    if (std::tie(label.images, label.text) > std::tie(chosen->images, chosen->text))
      chosen = &label;
  }
  ClassNames names;
  for (const auto& [spelled, label] : classes) {
    if (label->images == 0) {
      // Passing over it would move every later class to another output.
      on_problem(
          label->origin +
          ": this class folder has no images. Add some, or list the classes in data.classes");
    }
    if (!is_utf8(label->text)) {
      on_problem(fmt::format("{}: model files need class names in UTF-8, and '{}' is not. {}",
                             label->origin, label->text,
                             split.may_be_numbers
                                 ? "Save this file as UTF-8"
                                 : "Give a list of the images and their classes, in UTF-8"));
    }
    names.push_back(label->text);
  }
  std::ranges::sort(names);
  return names;
}

// Finds a class by its name, or else by another spelling of it.
class ClassFinder {
 public:
  ClassFinder(const ClassNames& classes, CaseVariants case_variants) {
    for (int64_t at = 0; at < std::ssize(classes); ++at) {
      exact_.emplace(classes[at], at);
      plain_.emplace(plain_spelling(classes[at]), at);
      caseless_.emplace(caseless_spelling(classes[at]), at);
    }
    // Where two classes differ in case alone, case matters.
    if (case_variants == CaseVariants::kKeep || caseless_.size() < plain_.size()) caseless_.clear();
    for (int64_t at = 0; at < std::ssize(classes); ++at) {
      exact_.emplace(class_name_in(classes[at]), at);
    }
  }

  // -1 if there is none.
  [[nodiscard]] int64_t find(const std::string& text, bool is_number) const {
    const std::array<std::pair<const Positions*, std::string>, 5> attempts = {{
        {&exact_, text},
        {&exact_, is_number ? std::to_string(class_number(text)) : text},
        {&exact_, std::string(class_name_in(text))},
        {&plain_, plain_spelling(text)},
        {&caseless_, caseless_spelling(text)},
    }};
    for (const auto& [positions, key] : attempts) {
      if (const auto known = positions->find(key); known != positions->end()) return known->second;
    }
    return -1;
  }

 private:
  using Positions = std::map<std::string, int64_t>;
  Positions exact_;
  Positions plain_;
  Positions caseless_;
};

// The position in `classes` of each of the split's labels, and -1 where it has none.
std::vector<int64_t> find_classes(const RawSplit& split, const ClassNames& classes,
                                  CaseVariants case_variants) {
  const ClassFinder finder(classes, case_variants);
  const bool numbered = is_numbered(split);
  std::vector<int64_t> found;
  found.reserve(split.labels.size());
  for (const Label& label : split.labels) found.push_back(finder.find(label.text, numbered));
  // A file holds names or numbers, never both. Where its numbers are names too, they are names.
  const bool has_names = std::ranges::any_of(found, [](int64_t at) { return at >= 0; });
  if (has_names || !numbered) return found;
  std::ranges::transform(split.labels, found.begin(), [&](const Label& label) {
    const int64_t number = class_number(label.text);
    return number < std::ssize(classes) ? number : -1;
  });
  return found;
}

// A list is sorted by path. It may repeat an image, to have it drawn more often.
void require_one_class_each(const ImageFolder& images, const Split& split,
                            const ProblemHandler& on_problem) {
  for (int64_t at = 1; at < images.size(); ++at) {
    if (images.label(at) == images.label(at - 1)) continue;
    if (images.relative_path(at) != images.relative_path(at - 1)) continue;
    on_problem(fmt::format("{}: '{}' is listed as '{}' and as '{}'. Remove one of the lines",
                           split.images.string(), images.relative_path(at),
                           images.class_names()[images.label(at - 1)],
                           images.class_names()[images.label(at)]));
  }
}

}  // namespace

ImageFolder index_split(const Split& split, const ClassNames& classes,
                        const ProblemHandler& on_problem, const ProgressHandler& on_progress) {
  const ProblemHandler report = [&](const std::string& message) {
    if (!on_problem) throw InputError("{}", message);
    on_problem(message);
  };
  RawSplit raw = read_split(split, report, on_progress);
  ClassNames known = classes;
  if (known.empty()) {
    known =
        is_numbered(raw) ? numbered_classes(raw) : named_classes(raw, split.case_variants, report);
  }
  std::vector<int64_t> labels = find_classes(raw, known, split.case_variants);
  ClassNames names = known;
  for (size_t at = 0; at < labels.size(); ++at) {
    const Label& label = raw.labels[at];
    if (labels[at] >= 0 || label.images == 0) continue;
    report(fmt::format(
        "{}: '{}' is not one of the {} training classes ({}). {}", label.origin, label.text,
        known.size(), first_few(known),
        raw.may_be_numbers
            ? "Use their names throughout, or count them from 0. A class without training images "
              "must be in data.classes"
            : "List all classes in data.classes. Or, if a file has these images' classes, name it "
              "in data.train_labels or data.val_labels (in eval, --labels)"));
    labels[at] = std::ssize(names);
    names.push_back(label.text);
  }
  raw.images.relabel(std::move(names), labels);
  require_one_class_each(raw.images, split, report);
  return std::move(raw.images);
}

ClassNames listed_classes_of(const std::filesystem::path& root, const DataLayout& layout) {
  if (layout.classes.empty()) return {};
  return read_class_list(root / layout.classes, layout.case_variants,
                         [&] { return labels_in(training_split(root, layout)); });
}

LabelsInUse labels_in(const Split& split) {
  LabelsInUse used;
  // Listing shards takes too long to do twice, and their classes are nearly always numbers.
  if (names_shards(split.images) || !is_present(split)) return used;
  if (split.labels.empty() && std::filesystem::is_directory(split.images))
    return {list_folder(split.images).folders};
  const RawSplit raw = read_split(split, [](const std::string& /*reported_later*/) {}, {});
  for (const Label& label : raw.labels) used.texts.push_back(label.text);
  used.are_numbers = is_numbered(raw);
  return used;
}

void require_several_classes(const ImageFolder& train, const Split& split) {
  if (train.class_names().size() > 1) return;
  if (train.class_names().empty())
    throw InputError("{}: no image has a class", split.images.string());
  throw InputError(
      "{}: all its images are of one class, '{}'. Set data.train to the folder that holds the "
      "class folders, or to a file that lists each image and its class",
      split.images.string(), train.class_names().front());
}

std::string account_for_left_out(const ImageFolder& images, BadImages bad_images) {
  if (images.left_out().empty()) return "";
  const BadFile& first = images.left_out().front();
  const size_t count = images.left_out().size();
  if (bad_images == BadImages::kSkip) {
    return fmt::format("pictures left out: {}. The first is {}: {}", count, first.path.string(),
                       first.reason);
  }
  throw InputError(
      "{}: {}. qat-train check-data lists such pictures, of which this split has {}, and "
      "data.bad_images: skip (in eval and predict, --skip-bad-images) passes over them",
      first.path.string(), first.reason, count);
}

}  // namespace qat
