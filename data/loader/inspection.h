#pragma once

// What check-data finds out about a data set.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "data/index/image_folder.h"
#include "data/index/layout.h"

namespace qat {

struct ClassCount {
  std::string name;
  int64_t images = 0;
};

struct SplitReport {
  std::string name;  // "train" or "val".
  std::filesystem::path path;
  int64_t images = 0;               // With the bad ones.
  std::vector<ClassCount> classes;  // Those that have images.
  ClassNames missing_classes;       // Known classes without images.
  ClassNames unknown_classes;
  std::vector<BadFile> bad_files;  // And the pictures that are left out.
};

// A validation image, and a training image with the same pixels.
struct Copy {
  std::filesystem::path train;
  std::filesystem::path validation;
};

struct DataReport {
  std::vector<SplitReport> splits;
  std::vector<std::string> problems;  // Apart from bad files, all that would stop a run.
  std::vector<Copy> copies;
};

using InspectionProgress =
    std::function<void(const std::string& split, int64_t done, int64_t total)>;

// Decodes every image in full. `root` may be one split. Only the calling thread calls `progress`.
// `holds_out` is as in require_clear_layout(). Throws InputError if no split can be read.
DataReport inspect_data(const std::filesystem::path& root, const DataLayout& layout, bool holds_out,
                        int64_t full_scale, int threads, const InspectionProgress& progress);

}  // namespace qat
