#include "data/inspection.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "core/base/error.h"
#include "data/decode.h"
#include "data/indexing.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

std::vector<BadFile> find_bad_files(const ImageFolder& images, int threads,
                                    const std::function<void(int64_t done)>& progress) {
  std::atomic<int64_t> next = 0;
  const auto work = [&](bool shows_progress) {
    std::vector<BadFile> found;
    ImageReader reader;
    for (int64_t index = next++; index < images.size(); index = next++) {
      const fs::path path = images.path(index);
      try {
        reader.read(path);
      } catch (const InputError& error) {
        found.push_back({path, std::string(error.what()).substr((path.string() + ": ").size())});
      }
      if (shows_progress) progress(index + 1);
    }
    return found;
  };
  std::vector<std::future<std::vector<BadFile>>> others;
  for (int thread = 1; thread < threads; ++thread) {
    others.push_back(std::async(std::launch::async, work, false));
  }
  std::vector<BadFile> all = work(true);
  for (auto& other : others) std::ranges::move(other.get(), std::back_inserter(all));
  std::ranges::sort(all, {}, &BadFile::path);
  return all;
}

void count_classes(const ImageFolder& images, size_t known_classes, SplitReport& report) {
  const std::vector<int64_t> counts = images.images_per_class();
  for (size_t label = 0; label < counts.size(); ++label) {
    const std::string& name = images.class_names()[label];
    if (counts[label] == 0) report.missing_classes.push_back(name);
    if (counts[label] > 0) report.classes.push_back({name, counts[label]});
    if (label >= known_classes) report.unknown_classes.push_back(name);
  }
}

std::vector<std::pair<std::string, Split>> splits_in(const fs::path& root,
                                                     const DataLayout& layout) {
  const Split train = training_split(root, layout);
  const Split validation = validation_split(root, layout);
  std::error_code ignored;
  const bool has_train = !layout.train.images.empty() || fs::exists(train.images, ignored);
  if (has_train) return {{"train", train}, {"val", validation}};
  if (!layout.validation.images.empty() || fs::exists(validation.images, ignored)) {
    return {{"val", validation}};
  }
  const bool is_validation = (root / "").parent_path().stem() == "val";
  const fs::path& labels = (layout.train.labels.empty() ? layout.validation : layout.train).labels;
  return {{is_validation ? "val" : "train", split_to_evaluate(root, labels)}};
}

}  // namespace

DataReport inspect_data(const fs::path& root, const DataLayout& layout, int threads,
                        const InspectionProgress& progress) {
  DataReport report;
  const ProblemHandler note = [&](const std::string& problem) {
    report.problems.push_back(problem);
  };
  ClassNames classes;
  if (!layout.classes.empty()) classes = read_class_list(root / layout.classes);
  for (const auto& [name, split] : splits_in(root, layout)) {
    try {
      const ImageFolder images = index_split(split, classes, note);
      if (classes.empty()) classes = images.class_names();
      SplitReport found = {.name = name, .path = split.images, .images = images.size()};
      count_classes(images, classes.size(), found);
      found.bad_files = find_bad_files(
          images, threads, [&](int64_t done) { progress(found.name, done, images.size()); });
      report.splits.push_back(std::move(found));
    } catch (const InputError& error) {
      note(error.what());
    }
  }
  if (report.splits.empty()) throw InputError("{}", report.problems.front());
  return report;
}

}  // namespace qat
