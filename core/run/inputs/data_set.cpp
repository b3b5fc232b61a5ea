#include "core/run/inputs/data_set.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/digest.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/launch/activity.h"
#include "core/log/verdict.h"
#include "core/recipe/blame.h"
#include "data/index/indexing.h"
#include "data/index/overlap.h"
#include "data/loader/copies.h"

namespace qat {
namespace {

// The most specific of the keys that lead to a split.
std::string key_of(const Split& given, std::string_view name) {
  if (!given.labels.empty()) return fmt::format("data.{}_labels", name);
  return given.images.empty() ? "data.root" : fmt::format("data.{}", name);
}

ImageFolder list_images(const Split& split, const ClassNames& classes) {
  return index_split(split, classes, {}, [] { report_activity("listing the shards"); });
}

ClassNames listed_classes(const Recipe& recipe) {
  const DataOptions& data = recipe.data;
  if (data.layout.classes.empty()) {
    if (data.head == HeadClasses::kWhole) return {};
    return blaming(recipe, "data.head", []() -> ClassNames {
      throw InputError("a subset needs the classes of the pretrained head. Set data.classes");
    });
  }
  return blaming(recipe, "data.classes", [&] { return listed_classes_of(data.root, data.layout); });
}

ImageFolder index_training(const Recipe& recipe, const ClassNames& listed) {
  report_activity("listing the training images");
  return blaming(recipe, key_of(recipe.data.layout.train, "train"), [&] {
    const Split split = training_split(recipe.data.root, recipe.data.layout);
    ImageFolder images = list_images(split, listed);
    require_several_classes(images, split);
    return images;
  });
}

ClassSelection select_classes(const Recipe& recipe, const ClassNames& listed,
                              const ImageFolder& train) {
  Digest digest;
  for (const std::string& name : listed) digest.add(name);
  ClassSelection selection = {.listed = listed, .digest = digest.hex()};
  if (recipe.data.head == HeadClasses::kWhole) return selection;
  const std::vector<int64_t> counts = train.images_per_class();
  for (int64_t label = 0; label < std::ssize(counts); ++label) {
    if (counts[label] > 0) selection.kept.push_back(label);
  }
  return selection;
}

ImageFolder index_kept(const Split& split, const ClassNames& names,
                       const std::vector<int64_t>& kept) {
  ImageFolder images = list_images(split, names);
  if (!kept.empty()) images.keep_classes(kept);
  if (images.size() == 0) {
    throw InputError("{}: no image here is of a class that has training images. Add some",
                     split.images.string());
  }
  return images;
}

void require_output_apart(const Recipe& recipe) {
  namespace fs = std::filesystem;
  const DataOptions& data = recipe.data;
  if (has_validation_split(data.root, data.layout)) return;
  const Split train = training_split(data.root, data.layout);
  const auto whole = [](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path) / "");
  };
  const fs::path within = whole(recipe.output).lexically_relative(whole(train.images));
  if (train.labels.empty() && (within == "." || !within.string().starts_with('.'))) {
    throw InputError("{}: this output lies in {}, where each folder is a class. Choose another",
                     recipe.output.string(), train.images.string());
  }
}

HeldOut choose_validation(const Recipe& recipe, const ImageFolder& train, int threads) {
  const DataOptions& data = recipe.data;
  const auto originals = find_originals(train, data.preprocessing, threads,
                                        [] { report_activity("looking for copies"); });
  HeldOut held = choose_held_out(train, originals, data.val_fraction);
  require_held_out(held, training_split(data.root, data.layout).images);
  return held;
}

std::string warn_of_small_classes(const ImageFolder& train, const ImageFolder& validation) {
  const std::vector<int64_t> trained = train.images_per_class();
  const std::vector<int64_t> held = validation.images_per_class();
  ClassNames small;
  for (size_t label = 0; label < held.size(); ++label) {
    if (trained[label] > 0 && held[label] < kFewestToJudgeAClass)
      small.push_back(train.class_names()[label]);
  }
  if (small.empty()) return "";
  return fmt::format("classes too small to judge, with under {} images held out: {} ({})",
                     kFewestToJudgeAClass, small.size(), first_few(small));
}

DataSet split_in_two(const Recipe& recipe, ImageFolder train, ClassSelection classes, HeldOut held,
                     int threads) {
  if (!classes.kept.empty()) train.keep_classes(classes.kept);
  std::vector<std::string> warnings = {account_for_left_out(train, recipe.data.bad_images)};
  if (held.empty())
    held = blaming(recipe, "data.root", [&] { return choose_validation(recipe, train, threads); });
  ImageFolder validation = hold_out(train, held);
  if (validation.size() == 0) {
    throw InputError(
        "{}: holds another run: none of the images that it held out is in the data. Restore them, "
        "or choose another --output",
        recipe.output.string());
  }
  warnings.push_back(warn_of_small_classes(train, validation));
  std::erase(warnings, "");
  return {std::move(train), std::move(validation), std::move(classes), std::move(warnings),
          std::move(held)};
}

}  // namespace

std::string list_of(const ImageFolder& images) {
  const auto quoted = [](std::string text) {
    for (size_t at = text.find('"'); at != text.npos; at = text.find('"', at + 2))
      text.insert(at, 1, '"');
    return '"' + text + '"';
  };
  std::string paths;
  std::string rows = "path,label\n";
  bool paths_suffice = true;
  for (int64_t index = 0; index < images.size(); ++index) {
    const std::filesystem::path path = std::filesystem::absolute(images.path(index));
    const std::string& name = images.class_names()[images.label(index)];
    paths_suffice = paths_suffice && path.parent_path().filename() == name &&
                    path.native().find_first_of(",;|\t\"") == std::string::npos;
    paths += path.string() + '\n';
    rows += quoted(path) + ',' + quoted(name) + '\n';
  }
  return paths_suffice ? paths : rows;
}

ImageFolder index_for(const ModelCard& card, const Split& split) {
  if (card.class_list.empty()) return list_images(split, card.class_names);
  std::map<std::string_view, int64_t> positions;
  for (const std::string& name : card.class_list) positions.emplace(name, positions.size());
  std::vector<int64_t> kept(card.class_names.size());
  std::ranges::transform(card.class_names, kept.begin(),
                         [&](const std::string& name) { return positions.at(name); });
  return index_kept(split, card.class_list, kept);
}

DataSet read_data_set(const Recipe& recipe, const HeldOut& earlier, int threads) {
  blaming(recipe, "data.root", [&] {
    require_output_apart(recipe);
    if (earlier.empty())
      require_clear_layout(recipe.data.root, recipe.data.layout,
                           recipe.origins.contains("data.val_fraction"));
  });
  const ClassNames listed = listed_classes(recipe);
  ImageFolder train = index_training(recipe, listed);
  ClassSelection classes = select_classes(recipe, listed, train);
  if (!has_validation_split(recipe.data.root, recipe.data.layout)) {
    return split_in_two(recipe, std::move(train), std::move(classes), earlier, threads);
  }
  report_activity("listing the validation images");
  ImageFolder validation = blaming(recipe, key_of(recipe.data.layout.validation, "val"), [&] {
    return index_kept(validation_split(recipe.data.root, recipe.data.layout), train.class_names(),
                      classes.kept);
  });
  if (!classes.kept.empty()) train.keep_classes(classes.kept);
  const DataOptions& data = recipe.data;
  std::vector<std::string> warnings = {account_for_left_out(train, data.bad_images),
                                       account_for_left_out(validation, data.bad_images),
                                       check_overlap(data.root, data.layout, train, validation)};
  std::erase(warnings, "");
  return {std::move(train), std::move(validation), std::move(classes), std::move(warnings)};
}

std::optional<ImageFolder> training_images_if_present(const Recipe& recipe) {
  if (!is_present(training_split(recipe.data.root, recipe.data.layout))) return std::nullopt;
  const ClassNames listed = listed_classes(recipe);
  ImageFolder train = index_training(recipe, listed);
  const ClassSelection classes = select_classes(recipe, listed, train);
  if (!classes.kept.empty()) train.keep_classes(classes.kept);
  return train;
}

}  // namespace qat
