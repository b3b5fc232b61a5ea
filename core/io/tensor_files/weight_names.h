#pragma once

// From the names in a file to those of the built-in models, which are torchvision's.

#include <map>
#include <string>
#include <vector>

namespace qat {

struct WeightNames {
  // By the model's name for a tensor, the file's. Tensors that only a wrapper has are left out.
  std::map<std::string, std::string> in_file;
  bool timm_mobilenet_v3 = false;  // Its values need converting too.
};

// Drops the prefixes that wrappers add, and translates timm's MobileNets. Names that it does not
// know stay as they are. Throws InputError, which names `source`, if two become the same.
WeightNames translate_weight_names(const std::vector<std::string>& names,
                                   const std::string& source);

}  // namespace qat
