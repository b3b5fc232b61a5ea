// From other libraries' names for the tensors of transformers and ConvNeXts to timm's.
#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace qat {

enum class TransformerNames : uint8_t {
  kNone,             // They are timm's already, or those of another kind of model.
  kTransformersVit,  // DeiT and DINOv2 too.
  kTransformersConvNext,
  kTorchvisionVit,
  kTorchvisionConvNext,
};

// `modules` are the names of a backbone's tensors, each without its last part.
TransformerNames transformer_names_of(const std::set<std::string>& modules);

// Separate queries, keys and values go to attn.query, attn.key and attn.value.
std::string as_in_timm(std::string name, TransformerNames names);

}  // namespace qat
