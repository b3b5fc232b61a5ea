#pragma once

// The quantizers and observers that a recipe can name. The kernels know only their traits.

#include <string>
#include <string_view>
#include <vector>

namespace qat {

// A quantizer: how its range is found, and which gradient passes through it.
struct QuantizerMethod {
  std::string_view name;
  // Unless the recipe names others. They give a learned range its start.
  std::string_view observer = "moving_average";
  std::string_view weight_observer = "minmax";

  bool learns_scale = false;
  bool learns_offset = false;      // Of affine activations.
  bool clips_only = false;         // The range's gradient ignores rounding, and has weight decay.
  bool power_of_two = false;       // And symmetric.
  bool has_soft_rounding = false;  // Rounding has the slope of a tanh between each two codes.
  bool tanh_weights = false;       // Weights pass through tanh, and a ReLU's range is 0..1.
};

struct Observer {
  std::string_view name;
  bool averages = true;  // The range moves towards its answer. Otherwise it jumps there.
  bool reads_histogram = false;
  bool fits_weights = false;
};

std::vector<std::string> method_names();
std::vector<std::string> observer_names();
std::vector<std::string> weight_observer_names();

// These throw InputError for a name that is not listed.
const QuantizerMethod& find_method(std::string_view name);
const Observer& find_observer(std::string_view name);

}  // namespace qat
