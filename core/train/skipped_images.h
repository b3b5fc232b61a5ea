#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/dist/group.h"
#include "core/report/console.h"

namespace qat {

// Tells the user about the bad images that any rank skipped. It names each file once.
class SkippedImages {
 public:
  SkippedImages(std::string split, int64_t images) : split_(std::move(split)), images_(images) {}

  // A collective. `own` are this rank's messages since the last call. Throws InputError once most
  // of the split's images were skipped.
  void report(const std::vector<std::string>& own, Group& group, Console& console);

 private:
  std::string split_;
  int64_t images_;
  std::set<std::string> named_;
};

}  // namespace qat
