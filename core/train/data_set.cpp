#include "core/train/data_set.h"

#include <utility>

#include "core/base/digest.h"
#include "core/base/error.h"
#include "core/dist/activity.h"
#include "core/formats/model_card.h"
#include "core/recipe/blame.h"
#include "data/indexing.h"

namespace qat {
namespace {

// The most specific of the keys that lead to a split.
std::string key_of(const Split& given, std::string_view name) {
  if (!given.labels.empty()) return fmt::format("data.{}_labels", name);
  return given.images.empty() ? "data.root" : fmt::format("data.{}", name);
}

void require_utf8(const ClassNames& names, const std::filesystem::path& source) {
  for (const std::string& name : names) {
    if (is_utf8(name)) continue;
    throw InputError("{}: model files need class names in UTF-8, and '{}' is not. Rename it",
                     source.string(), name);
  }
}

ClassNames listed_classes(const Recipe& recipe) {
  const DataOptions& data = recipe.data;
  if (data.layout.classes.empty()) {
    if (data.head == HeadClasses::kWhole) return {};
    return blaming(recipe, "data.head", []() -> ClassNames {
      throw InputError("a subset needs the classes of the pretrained head. Set data.classes");
    });
  }
  return blaming(recipe, "data.classes", [&] {
    ClassNames names = read_class_list(data.root / data.layout.classes);
    require_utf8(names, data.root / data.layout.classes);
    return names;
  });
}

ImageFolder index_training(const Recipe& recipe, const ClassNames& listed) {
  report_activity("listing the training images");
  return blaming(recipe, key_of(recipe.data.layout.train, "train"), [&] {
    const Split split = training_split(recipe.data.root, recipe.data.layout);
    ImageFolder images = index_split(split, listed);
    require_utf8(images.class_names(), split.images);
    return images;
  });
}

ClassSelection select_classes(const Recipe& recipe, const ClassNames& listed,
                              const ImageFolder& train) {
  Digest digest;
  for (const std::string& name : listed) digest.add(name);
  ClassSelection selection = {.listed = std::ssize(listed), .digest = digest.hex()};
  if (recipe.data.head == HeadClasses::kWhole) return selection;
  const std::vector<int64_t> counts = train.images_per_class();
  for (int64_t label = 0; label < std::ssize(counts); ++label) {
    if (counts[label] > 0) selection.kept.push_back(label);
  }
  return selection;
}

}  // namespace

DataSet read_data_set(const Recipe& recipe) {
  const ClassNames listed = listed_classes(recipe);
  ImageFolder train = index_training(recipe, listed);
  ClassSelection classes = select_classes(recipe, listed, train);
  report_activity("listing the validation images");
  ImageFolder validation = blaming(recipe, key_of(recipe.data.layout.validation, "val"), [&] {
    const Split split = validation_split(recipe.data.root, recipe.data.layout);
    ImageFolder images = index_split(split, train.class_names());
    if (!classes.kept.empty()) images.keep_classes(classes.kept);
    if (images.size() == 0) {
      throw InputError("{}: no image here is of a class that has training images. Add some",
                       split.images.string());
    }
    return images;
  });
  if (!classes.kept.empty()) train.keep_classes(classes.kept);
  return {std::move(train), std::move(validation), std::move(classes)};
}

std::optional<ImageFolder> training_images_if_present(const Recipe& recipe) {
  if (!std::filesystem::exists(training_split(recipe.data.root, recipe.data.layout).images)) {
    return std::nullopt;
  }
  const ClassNames listed = listed_classes(recipe);
  ImageFolder train = index_training(recipe, listed);
  const ClassSelection classes = select_classes(recipe, listed, train);
  if (!classes.kept.empty()) train.keep_classes(classes.kept);
  return train;
}

}  // namespace qat
