#pragma once

#include <array>

#include "core/models/registry.h"

namespace qat {

enum class ResidualBlock : uint8_t { kBasic, kBottleneck };

Graph mobilenet_v2(const ModelShape& shape);
Graph resnet(const ModelShape& shape, ResidualBlock block, const std::array<int, 4>& depths);

// A convolution that keeps the resolution at stride 1, followed by batch norm.
inline Node conv_norm(std::string name, std::string norm_name, NodeId input, int64_t channels,
                      int64_t size, int64_t stride, Activation activation) {
  return {.op = Op::kConv,
          .name = std::move(name),
          .input = input,
          .channels = channels,
          .window = {.size = size, .stride = stride, .padding = size / 2},
          .norm = BatchNorm{.name = std::move(norm_name)},
          .activation = activation};
}

}  // namespace qat
