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
  explicit SkippedImages(std::string split) : split_(std::move(split)) {}

  // A collective. `own` are this rank's messages since the last call.
  void report(const std::vector<std::string>& own, Group& group, Console& console);

 private:
  std::string split_;
  std::set<std::string> named_;
};

}  // namespace qat
