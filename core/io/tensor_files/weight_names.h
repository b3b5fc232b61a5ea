#pragma once

// From the names in a file to those of the built-in models, which are torchvision's, or for
// transformers and ConvNeXt timm's.

#include <map>
#include <string>
#include <vector>

#include "core/io/tensor_files/transformer_names.h"

namespace qat {

struct WeightNames {
  // By the model's name for a tensor, the file's. Tensors that only a wrapper has are left out.
  std::map<std::string, std::string> in_file;
  // Likewise for those that lack the backbone's prefix, among which the head may be.
  std::map<std::string, std::string> beside;
  bool timm_mobilenet_v3 = false;  // Its values need converting too.
  TransformerNames transformer = TransformerNames::kNone;
};

// Drops what wrappers add, and the backbone's `prefix`, which it finds if that is empty. Then it
// translates the names of timm and of transformers. Names that it does not know stay as they are.
// Throws InputError, which names `source`, if there are several backbones.
WeightNames translate_weight_names(const std::vector<std::string>& names, const std::string& prefix,
                                   const std::string& source);

}  // namespace qat
