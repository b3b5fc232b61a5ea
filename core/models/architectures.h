#pragma once

#include <algorithm>
#include <utility>

#include "core/models/registry.h"

namespace qat {

Graph convnext(const ModelShape& shape, const ConvNextLayout& layout);
Graph mobilenet_v2(const ModelShape& shape);
Graph mobilenet_v3_large(const ModelShape& shape);
Graph mobilenet_v3_small(const ModelShape& shape);
Graph resnet(const ModelShape& shape, const ResNetLayout& layout);
Graph vision_transformer(const ModelShape& shape, const VitLayout& layout);

// The nearest multiple of 8 that loses no more than a tenth, as the MobileNets round their widths.
inline int64_t rounded_width(double channels) {
  const int64_t nearest = std::max<int64_t>(8, static_cast<int64_t>(channels + 4) / 8 * 8);
  return static_cast<double>(nearest) < 0.9 * channels ? nearest + 8 : nearest;
}

// A convolution that keeps the resolution at stride 1, followed by batch norm.
inline op::Conv conv_norm(BatchNorm norm, int64_t channels, int64_t size, int64_t stride,
                          Activation activation, int64_t groups = 1) {
  return {.weights = {channels, std::move(norm)},
          .window = square_window(size, stride, size / 2),
          .groups = groups,
          .nonlinearity = {activation}};
}

// Adds a node that reads the last one.
inline NodeId append(Graph& graph, std::string name, Op op, NodeId residual = kNoNode) {
  Node node = {std::move(name), {graph.output()}, std::move(op)};
  if (residual != kNoNode) node.inputs.push_back(residual);
  return graph.add(std::move(node));
}

}  // namespace qat
