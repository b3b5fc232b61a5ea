#include "data/indexing.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/error.h"

namespace qat {
namespace {

// Above ImageNet-21k, and far below a column of IDs that was taken for labels.
constexpr int64_t kMaxNumberedClasses = 1'000'000;

bool is_numbered(const RawSplit& split) {
  return split.may_be_numbers && std::ranges::all_of(split.labels, [](const Label& label) {
           return class_number(label.text) >= 0;
         });
}

ClassNames own_classes(const RawSplit& split, const ProblemHandler& on_problem) {
  ClassNames names;
  const bool numbered = is_numbered(split);
  for (const Label& label : split.labels) {
    if (label.images == 0) {
      // Passing over it would move every later class to another output.
      on_problem(label.origin + ": this class folder has no images. Remove it, or add some");
    }
    if (!numbered) {
      names.push_back(label.text);
      continue;
    }
    const int64_t number = class_number(label.text);
    if (number >= kMaxNumberedClasses) {
      throw InputError("{}: class {} is past the limit of {}. Count classes from 0", label.origin,
                       number, kMaxNumberedClasses);
    }
    while (std::ssize(names) <= number) names.push_back(std::to_string(names.size()));
  }
  if (!numbered) std::ranges::sort(names);
  return names;
}

// The position in `classes` of each of the split's labels, and -1 where it has none.
std::vector<int64_t> find_classes(const RawSplit& split, const ClassNames& classes) {
  std::map<std::string_view, int64_t> positions;
  for (int64_t at = 0; at < std::ssize(classes); ++at) positions.emplace(classes[at], at);
  for (int64_t at = 0; at < std::ssize(classes); ++at) {
    positions.emplace(class_name_in(classes[at]), at);
  }
  const bool numbered = is_numbered(split);
  std::vector<int64_t> found;
  for (const Label& label : split.labels) {
    auto known = positions.find(label.text);
    if (known == positions.end() && numbered) {
      known = positions.find(std::to_string(class_number(label.text)));
    }
    if (known == positions.end()) known = positions.find(class_name_in(label.text));
    found.push_back(known == positions.end() ? -1 : known->second);
  }
  // A file holds names or numbers, never both. Where its numbers are names too, they are names.
  const bool has_names = std::ranges::any_of(found, [](int64_t at) { return at >= 0; });
  if (has_names || !numbered) return found;
  std::ranges::transform(split.labels, found.begin(), [&](const Label& label) {
    const int64_t number = class_number(label.text);
    return number < std::ssize(classes) ? number : -1;
  });
  return found;
}

}  // namespace

ImageFolder index_split(const Split& split, const ClassNames& classes,
                        const ProblemHandler& on_problem) {
  const ProblemHandler report = [&](const std::string& message) {
    if (!on_problem) throw InputError("{}", message);
    on_problem(message);
  };
  RawSplit raw = read_split(split, report);
  const ClassNames known = classes.empty() ? own_classes(raw, report) : classes;
  std::vector<int64_t> labels = find_classes(raw, known);
  ClassNames names = known;
  for (size_t at = 0; at < labels.size(); ++at) {
    const Label& label = raw.labels[at];
    if (labels[at] >= 0 || label.images == 0) continue;
    report(fmt::format("{}: '{}' is not one of the {} training classes ({}). {}", label.origin,
                       label.text, known.size(), first_few(known),
                       raw.may_be_numbers ? "Use their names throughout, or count them from 0"
                                          : "Rename or remove this folder"));
    labels[at] = std::ssize(names);
    names.push_back(label.text);
  }
  raw.images.relabel(std::move(names), labels);
  return std::move(raw.images);
}

}  // namespace qat
