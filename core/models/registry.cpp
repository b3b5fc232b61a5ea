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

template <ResNetLayout kLayout>
Graph resnet_of(const ModelShape& shape) {
  if (shape.width != 1) throw InputError("only the MobileNets have a width. Remove model.width");
  return resnet(shape, kLayout);
}

using enum ResidualBlock;
constexpr auto kArchitectures = std::to_array<Architecture>({
    {"mobilenet_v2", mobilenet_v2},
    {"mobilenet_v3_large", mobilenet_v3_large},
    {"mobilenet_v3_small", mobilenet_v3_small},
    {"resnet18", resnet_of<ResNetLayout{kBasic, {2, 2, 2, 2}}>},
    {"resnet34", resnet_of<ResNetLayout{kBasic, {3, 4, 6, 3}}>},
    {"resnet50", resnet_of<ResNetLayout{kBottleneck, {3, 4, 6, 3}}>},
    {"resnet101", resnet_of<ResNetLayout{kBottleneck, {3, 4, 23, 3}}>},
    {"resnext50_32x4d", resnet_of<ResNetLayout{kBottleneck, {3, 4, 6, 3}, 32, 4}>},
    {"resnext101_32x8d", resnet_of<ResNetLayout{kBottleneck, {3, 4, 23, 3}, 32, 8}>},
    {"resnext101_64x4d", resnet_of<ResNetLayout{kBottleneck, {3, 4, 23, 3}, 64, 4}>},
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
