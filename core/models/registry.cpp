#include "core/models/registry.h"

#include <fmt/ranges.h>

#include "core/base/error.h"
#include "core/models/architectures.h"

namespace qat {
namespace {

struct Architecture {
  std::string_view name;
  Graph (*build)(const ModelShape&);
};

template <ResidualBlock kBlock, int... kDepths>
Graph resnet_of(const ModelShape& shape) {
  return resnet(shape, kBlock, {kDepths...});
}

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"mobilenet_v2", mobilenet_v2},
    {"resnet18", resnet_of<ResidualBlock::kBasic, 2, 2, 2, 2>},
    {"resnet34", resnet_of<ResidualBlock::kBasic, 3, 4, 6, 3>},
    {"resnet50", resnet_of<ResidualBlock::kBottleneck, 3, 4, 6, 3>},
});

}  // namespace

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  names.reserve(kArchitectures.size());
  for (const Architecture& architecture : kArchitectures) names.emplace_back(architecture.name);
  return names;
}

Graph build_model(std::string_view name, const ModelShape& shape) {
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == name) return architecture.build(shape);
  }
  throw InputError("there is no model '{}'. Use one of: {}", name, fmt::join(model_names(), ", "));
}

}  // namespace qat
