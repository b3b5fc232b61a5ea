#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace qat {

// What a runtime can compute in integers: how tensors are coded and where quantizers sit.
// Activations are affine and per tensor; weights are symmetric and per output channel.
struct Target {
  std::string_view name;
  int activation_min = 0;
  int activation_max = 0;
  int weight_limit = 0;  // Codes span -limit..limit.
  // The limit of layers that the runtime multiplies with a saturating instruction on some CPUs.
  int saturation_safe_weight_limit = 0;
  bool quantizes_before_add = false;
  bool quantizes_logits = false;
};

std::vector<std::string> target_names();

// Throws InputError if `name` is not one of target_names().
const Target& find_target(std::string_view name);

}  // namespace qat
