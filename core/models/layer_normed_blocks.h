// What the transformers and ConvNeXt have in common.
#pragma once

#include <string>

#include "core/models/architectures.h"

namespace qat {

inline constexpr double kTimmNormEps = 1e-6;

inline op::LayerNorm asked_norm(const ModelShape& shape) {
  return {shape.norm_eps > 0 ? shape.norm_eps : kTimmNormEps};
}

inline Weights drawn_as_in_timm(int64_t channels) {
  return {.channels = channels, .init = WeightInit::kTransformer};
}

inline void append_patches(Graph& graph, const std::string& name, const Weights& weights,
                           int64_t side) {
  if (const TensorShape& map = graph.shape(graph.output());
      std::min(map.height, map.width) < side) {
    throw InputError("the images are too small for the patches of '{}'. Raise data.image_size",
                     name);
  }
  append(graph, name, op::Conv{weights, square_window(side, side)});
}

// How a branch returns to the residual stream.
struct BranchEnd {
  NodeId stream;
  std::string scale_name;  // Empty if it has no layer scale.
  float first_scale;
  std::string drop_name;
  double drop_probability;
};

// It rises from 0 in the first block.
inline double drop_probability(const ModelShape& shape, int64_t block, int64_t blocks) {
  return shape.drop_path * static_cast<double>(block) / static_cast<double>(blocks - 1);
}

// Adds a branch's last layer, and what follows it. The last of these also adds the stream.
inline void end_branch(Graph& graph, const std::string& name, const Op& op, const BranchEnd& end) {
  const bool scales = !end.scale_name.empty();
  const bool drops = end.drop_probability > 0;
  append(graph, name, op, scales || drops ? kNoNode : end.stream);
  if (scales) {
    append(graph, end.scale_name, op::LayerScale{.start = end.first_scale},
           drops ? kNoNode : end.stream);
  }
  if (drops) append(graph, end.drop_name, op::DropPath{end.drop_probability}, end.stream);
}

}  // namespace qat
