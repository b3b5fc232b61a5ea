#pragma once

#include <string>
#include <vector>

namespace qat {

struct OutputFile {
  std::string name;
  std::string bytes;
};

using OutputFiles = std::vector<OutputFile>;

}  // namespace qat
