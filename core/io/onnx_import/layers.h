#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/graph/node.h"
#include "core/io/onnx_import/curves.h"
#include "core/io/onnx_import/onnx_file.h"
#include "core/io/onnx_import/view.h"

namespace qat::onnx_import {

// One step of the model, before steps are fused into the nodes of a Graph.
struct Layer {
  enum class Kind : uint8_t {
    kPlain,
    // Only scales and shifts each channel, by a batch norm or by constants. It is a depthwise 1x1
    // convolution unless the layer before takes it on.
    kPerChannel,
    // No Graph has it. It is harmless as a part of an activation that was recognized.
    kForeign,
  };

  Node node;
  Kind kind = Kind::kPlain;
  std::vector<float> weights;
  std::vector<float> biases;  // With a norm, its betas.
  std::vector<float> gammas;
  std::vector<float> means;
  std::vector<float> variances;
  std::vector<std::vector<float>>
      plain_parameters;  // In the order that its operator declares them.
  // For images of another size it would run, but compute something else than the original.
  bool needs_exported_size = false;
  std::string module;  // Of the bias that it adds, if the file names that.

  // Layers::add() fills in the rest.
  const FileNode* origin = nullptr;
  TensorShape shape;
  bool is_pooled = false;    // It is 1x1 for images of any size.
  bool is_sequence = false;  // Its pixels are tokens.
  int depth = 0;
};

// The model as it is being built. All that adds a layer may throw Unsupported.
class Layers {
 public:
  Layers(const TensorShape& image, Budget& budget);

  // The node that new layers come from.
  void set_origin(const FileNode& node) { origin_ = &node; }
  NodeId add(Layer layer);
  // A layer in place of a node that failed, so that what follows can still be checked.
  NodeId stand_in(NodeId input, int64_t channels);
  // A layer that has exactly the channels of `view`, in row-major order.
  NodeId select(const View& view);

  // Where the result is an activation of some earlier layer, these give that instead.
  NodeId activate(NodeId input, Nonlinearity function);
  // Each list has a value for every channel, or one for all.
  NodeId scale_and_shift(NodeId input, std::vector<double> scales, std::vector<double> shifts,
                         std::string module = "");
  NodeId sum(NodeId first, NodeId second);
  NodeId product(NodeId map, NodeId gate);
  NodeId apply_foreign(NodeId input, const std::function<double(double)>& function);

  // A depthwise 1x1 convolution of `input` that changes nothing yet.
  [[nodiscard]] Layer per_channel(NodeId input) const;

  [[nodiscard]] const Layer& operator[](NodeId id) const { return layers_[id]; }
  std::vector<Layer> release() { return std::move(layers_); }

 private:
  // A layer's values as a function of each of the last few layers that alone decide them.
  using Curves = std::map<NodeId, Curve, std::greater<>>;

  [[nodiscard]] Curves curves_of(NodeId first, NodeId second,
                                 const std::function<double(double, double)>& function) const;
  NodeId add_pointwise(Layer layer, Curves curves);

  Budget& budget_;
  const FileNode* origin_ = nullptr;
  std::vector<Layer> layers_;
  std::vector<Curves> curves_;
  std::map<std::pair<NodeId, std::vector<int64_t>>, NodeId> selections_;
};

// For each layer, how often it is read on the way to `outputs`. Being an output counts as once.
std::vector<int> count_readers(const std::vector<Layer>& layers,
                               const std::vector<NodeId>& outputs);

}  // namespace qat::onnx_import
