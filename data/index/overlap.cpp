#include "data/index/overlap.h"

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/base/error.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

std::string_view file_name(const ImageFolder& images, int64_t index) {
  const std::string_view path = images.relative_path(index);
  return path.substr(path.rfind('/') + 1);
}

// Gives each file one path, however a list reaches its folder.
class PathResolver {
 public:
  std::string resolve(const fs::path& file) {
    const auto [folder, is_new] = folders_.try_emplace(file.parent_path().native());
    std::error_code ignored;
    if (is_new) folder->second = fs::weakly_canonical(fs::absolute(file).parent_path(), ignored);
    return folder->second / file.filename();
  }

 private:
  std::unordered_map<std::string, fs::path> folders_;
};

std::set<std::string> shared_files(const ImageFolder& train, const ImageFolder& validation) {
  PathResolver resolver;
  std::unordered_set<std::string_view> names;
  std::unordered_set<std::string> paths;
  for (int64_t index = 0; index < validation.size(); ++index) {
    names.insert(file_name(validation, index));
    paths.insert(resolver.resolve(validation.path(index)));
  }
  std::set<std::string> shared;
  for (int64_t index = 0; index < train.size(); ++index) {
    if (!names.contains(file_name(train, index))) continue;
    std::string path = resolver.resolve(train.path(index));
    if (paths.contains(path)) shared.insert(std::move(path));
  }
  return shared;
}

bool is_one_folder(const Split& train, const Split& validation) {
  std::error_code ignored;
  return train.labels.empty() && validation.labels.empty() &&
         fs::is_directory(train.images, ignored) &&
         fs::equivalent(train.images, validation.images, ignored);
}

}  // namespace

std::string check_overlap(const fs::path& root, const DataLayout& layout, const ImageFolder& train,
                          const ImageFolder& validation) {
  const std::set<std::string> shared = shared_files(train, validation);
  if (shared.empty()) return "";
  const std::string fact =
      fmt::format("{} of the {} validation images are training images too, such as {}",
                  shared.size(), validation.size(), *shared.begin());
  if (layout.allow_overlap ||
      is_one_folder(training_split(root, layout), validation_split(root, layout))) {
    return fact + ", so the scores say nothing of new images";
  }
  throw InputError(
      "{}. Give each split its own, or in one list a column that says train or val "
      "(data.split_column), or set data.allow_overlap: true",
      fact);
}

}  // namespace qat
