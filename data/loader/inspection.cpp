#include "data/loader/inspection.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <unordered_map>

#include "core/base/error.h"
#include "data/codecs/decode.h"
#include "data/index/hold_out.h"
#include "data/index/indexing.h"
#include "data/index/overlap.h"
#include "data/loader/full_scale.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

// What decoding a split shows.
struct Decoded {
  ImageFolder images;
  std::vector<size_t> hashes;  // Of each image's pixels. 0 for a bad one.
  std::vector<BadFile> bad_files;
  int64_t dim_image = -1;   // The first, if there is any.
  int64_t wide_image = -1;  // Likewise, of those with a wide_peak.
};

Decoded decode_all(ImageFolder split, int64_t full_scale, int threads,
                   const std::function<void(int64_t done)>& progress) {
  Decoded decoded = {.images = std::move(split)};
  const ImageFolder& images = decoded.images;
  decoded.hashes.resize(images.size());
  decoded.bad_files = images.left_out();
  std::atomic<int64_t> next = 0;
  std::mutex mutex;
  const auto work = [&](bool shows_progress) {
    ImageReader reader({.full_scale = full_scale});
    for (int64_t index = next++; index < images.size(); index = next++) {
      const ImageFile file = images.file(index);
      try {
        const ImageHeader header = reader.open(file);
        const size_t hash = hash_of(reader.decode(all_of(header.extent)));
        const std::scoped_lock lock(mutex);
        // Dim images lose too much here to be compared.
        if (!is_dim(header)) {
          decoded.hashes[index] = hash;
        } else if (int64_t& first = header.wide_peak > 0 ? decoded.wide_image : decoded.dim_image;
                   first < 0 || index < first) {
          first = index;
        }
      } catch (const InputError& error) {
        const std::scoped_lock lock(mutex);
        decoded.bad_files.push_back(
            {file.path, std::string(error.what()).substr((file.path.string() + ": ").size())});
      }
      if (shows_progress) progress(index + 1);
    }
  };
  std::vector<std::future<void>> others;
  for (int thread = 1; thread < threads; ++thread) {
    others.push_back(std::async(std::launch::async, work, false));
  }
  work(true);
  for (auto& other : others) other.get();
  std::ranges::sort(decoded.bad_files, {}, &BadFile::path);
  return decoded;
}

void check_full_scale(const Decoded& decoded, const ProblemHandler& on_problem) {
  if (decoded.wide_image < 0 && (decoded.dim_image < 0 || uses_sixteen_bits(decoded.images)))
    return;
  const ImageFile file =
      decoded.images.file(decoded.wide_image < 0 ? decoded.dim_image : decoded.wide_image);
  on_problem(ask_for_full_scale(file.path, ImageReader().open(file)));
}

void check_hold_out(const Decoded& train, const Split& split) {
  std::unordered_map<size_t, int64_t> firsts;
  std::vector<int64_t> originals;
  for (const size_t hash : train.hashes) {
    const int64_t index = std::ssize(originals);
    originals.push_back(hash == 0 ? index : firsts.emplace(hash, index).first->second);
  }
  constexpr double kAnyFraction = 0.1;
  require_held_out(choose_held_out(train.images, originals, kAnyFraction), split.images);
}

std::vector<Copy> find_copies(const Decoded& train, const Decoded& validation) {
  std::unordered_map<size_t, int64_t> firsts;
  for (int64_t index = 0; index < train.images.size(); ++index) {
    if (train.hashes[index] != 0) firsts.emplace(train.hashes[index], index);
  }
  std::vector<Copy> copies;
  for (int64_t index = 0; index < validation.images.size(); ++index) {
    const auto first = firsts.find(validation.hashes[index]);
    if (first == firsts.end()) continue;
    copies.push_back({train.images.path(first->second), validation.images.path(index)});
  }
  return copies;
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
  const bool has_only_validation =
      layout.train.images.empty() && !is_present(train) && has_validation_split(root, layout);
  const bool has_train =
      !layout.train.images.empty() ||
      (fs::is_directory(root, ignored) && train.images != root && !has_only_validation);
  if (has_train && !has_validation_split(root, layout)) return {{"train", train}};
  if (has_train) return {{"train", train}, {"val", validation}};
  if (!layout.validation.images.empty() || fs::exists(validation.images, ignored)) {
    return {{"val", validation}};
  }
  const bool is_validation = (root / "").parent_path().stem() == "val";
  fs::path labels = (layout.train.labels.empty() ? layout.validation : layout.train).labels;
  if (fs::is_regular_file(root / labels, ignored)) labels = root / labels;
  Split only = split_to_evaluate(root, labels, layout.columns);
  only.role = is_validation ? SplitRole::kValidation : SplitRole::kTraining;
  only.case_variants = layout.case_variants;
  return {{is_validation ? "val" : "train", only}};
}

}  // namespace

DataReport inspect_data(const fs::path& root, const DataLayout& layout, bool holds_out,
                        int64_t full_scale, int threads, const InspectionProgress& progress) {
  DataReport report;
  const ProblemHandler note = [&](const std::string& problem) {
    report.problems.push_back(problem);
  };
  require_clear_layout(root, layout, holds_out);
  ClassNames classes = listed_classes_of(root, layout);
  std::vector<Decoded> decoded;
  for (const auto& [name, split] : splits_in(root, layout)) {
    try {
      ImageFolder images = index_split(split, classes, note);
      if (classes.empty()) classes = images.class_names();
      SplitReport found = {.name = name, .path = split.images, .images = images.size()};
      count_classes(images, classes.size(), found);
      decoded.push_back(decode_all(std::move(images), full_scale, threads, [&](int64_t done) {
        progress(found.name, done, found.images);
      }));
      found.bad_files = decoded.back().bad_files;
      report.splits.push_back(std::move(found));
      check_full_scale(decoded.back(), note);
      if (name == "train") require_several_classes(decoded.back().images, split);
      // A lone list or shard may be a part of a data set, with its validation split elsewhere.
      if (name == "train" && fs::is_directory(root) && !has_validation_split(root, layout))
        check_hold_out(decoded.back(), split);
      if (decoded.size() == 2) {
        report.copies = find_copies(decoded.front(), decoded.back());
        check_overlap(root, layout, decoded.front().images, decoded.back().images);
      }
    } catch (const InputError& error) {
      note(error.what());
    }
  }
  if (report.splits.empty()) throw InputError("{}", report.problems.front());
  return report;
}

}  // namespace qat
