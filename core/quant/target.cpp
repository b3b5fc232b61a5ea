#include "core/quant/target.h"

#include <fmt/ranges.h>

#include <array>

#include "core/base/error.h"

namespace qat {
namespace {

constexpr auto kTargets = std::to_array<Target>({
    // Without VNNI, x86 adds two uint8 x int8 products in 16 bits: 2 * 255 * 64 is the most that
    // fits. QGemm can give float logits, which spares them the ties of 256 levels.
    {.name = "onnxruntime",
     .activation_min = 0,
     .activation_max = 255,
     .weight_limit = 127,
     .saturation_safe_weight_limit = 64,
     .quantizes_before_add = true,
     .quantizes_logits = false},
});

}  // namespace

std::vector<std::string> target_names() {
  std::vector<std::string> names;
  names.reserve(kTargets.size());
  for (const Target& target : kTargets) names.emplace_back(target.name);
  return names;
}

const Target& find_target(std::string_view name) {
  for (const Target& target : kTargets) {
    if (target.name == name) return target;
  }
  throw InputError("there is no target '{}'. Use one of: {}", name,
                   fmt::join(target_names(), ", "));
}

}  // namespace qat
