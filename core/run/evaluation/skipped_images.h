#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/dist/group.h"
#include "core/log/console.h"
#include "data/index/image_folder.h"

namespace qat {

// Tells the user about the bad images that any rank skipped. It names each file once.
class SkippedImages {
 public:
  // Both throw InputError once most of the split's images are known to be bad.
  SkippedImages(std::string split, const ImageFolder& images);

  // A collective. `own` are this rank's messages since the last call.
  void report(const std::vector<std::string>& own, Group& group, Console& console);

 private:
  void require_most_usable() const;

  std::string split_;
  int64_t left_out_;  // Those that were never indexed.
  int64_t images_;
  std::set<std::string> named_;
};

}  // namespace qat
