#pragma once

#include <array>
#include <iterator>
#include <random>
#include <string>

#include "core/io/onnx_import/operators.h"
#include "onnx.pb.h"

namespace qat::testing {

// Edits a model as a graph. Edits to its bytes seldom leave one that gets past the first node.
class OnnxMutator {
 public:
  explicit OnnxMutator(unsigned seed) : random_(seed) {}

  // False if there is nothing to edit.
  bool mutate(onnx::Graph& graph) {
    if (graph.node().empty() || graph.initializer().empty() || graph.input().empty()) return false;
    do {
      edit(graph);
    } while (below(2) == 0);
    return true;
  }

 private:
  int below(size_t count) { return static_cast<int>(random_() % count); }
  auto& any_of(auto& items) { return *std::next(items.begin(), below(items.size())); }

  int64_t number() {
    static constexpr std::array<int64_t, 8> kLarge = {
        256, 257, 1 << 14, 1 << 21, INT32_MAX, int64_t{1} << 47, INT64_MAX, INT64_MIN};
    return below(8) == 0 ? any_of(kLarge) : below(12) - 3;
  }

  void edit_list(google::protobuf::RepeatedField<int64_t>& list) {
    if (list.empty() || below(4) == 0) {
      list.Resize(below(6), number());
    } else {
      any_of(list) = number();
    }
  }

  std::string value_name(const onnx::Graph& graph) {
    if (below(3) == 0) return any_of(graph.initializer()).name();
    const onnx::Node& node = any_of(graph.node());
    return node.output().empty() ? graph.input(0).name() : any_of(node.output());
  }

  std::string new_constant(onnx::Graph& graph) {
    onnx::Tensor& tensor = *graph.add_initializer();
    tensor.set_name(std::to_string(graph.initializer_size()));
    tensor.set_data_type(onnx::INT64);
    tensor.add_int64_data(number());
    if (below(4) == 0) return tensor.name();
    for (int step = 0; step < 4; ++step) edit_list(*tensor.mutable_int64_data());
    tensor.add_dims(tensor.int64_data_size());
    return tensor.name();
  }

  void edit_attribute(onnx::Node& node) {
    static constexpr std::array kNames = {
        "allowzero",         "alpha",     "axes",          "axis",   "ceil_mode",
        "count_include_pad", "dilations", "end",           "group",  "kernel_shape",
        "keepdims",          "pads",      "perm",          "split",  "start",
        "strides",           "to",        "training_mode", "transB", "value"};
    const bool is_new = node.attribute().empty() || below(2) == 0;
    onnx::Attribute& attribute = is_new ? *node.add_attribute() : any_of(*node.mutable_attribute());
    if (is_new) attribute.set_name(any_of(kNames));
    if (is_new) attribute.set_type(below(2) == 0 ? onnx::Attribute::INT : onnx::Attribute::INTS);
    attribute.set_i(number());
    attribute.set_f(static_cast<float>(number()) / 2);
    edit_list(*attribute.mutable_ints());
  }

  // After `node`, under the name of its output, so that all readers of that go through the new one.
  void insert_after(onnx::Graph& graph, int index) {
    onnx::Node added = any_of(graph.node());
    if (added.input().empty() || graph.node(index).output().empty()) return;
    added.set_input(0, graph.node(index).output(0));
    *added.mutable_output() = graph.node(index).output();
    *graph.add_node() = added;
    for (int at = graph.node_size() - 1; at > index + 1; --at) {
      graph.mutable_node()->SwapElements(at, at - 1);
    }
  }

  void edit(onnx::Graph& graph) {
    const int index = below(graph.node_size());
    onnx::Node& node = *graph.mutable_node(index);
    switch (below(8)) {
      case 0:
        return node.set_op_type(std::string(any_of(onnx_import::all_operators()).first));
      case 1:
      case 2: {
        const std::string name = below(2) == 0 ? value_name(graph) : new_constant(graph);
        const int position = below(node.input_size() + 1);
        return position == node.input_size() ? node.add_input(name)
                                             : node.set_input(position, name);
      }
      case 3:
        return edit_attribute(node);
      case 4:
        return insert_after(graph, index);
      case 5:
        if (!node.input().empty()) node.mutable_input()->RemoveLast();
        return;
      case 6:
        return edit_list(*any_of(*graph.mutable_initializer()).mutable_dims());
      default: {
        auto& type = *graph.mutable_input(0)->mutable_type()->mutable_tensor_type();
        auto& dimensions = *type.mutable_shape()->mutable_dim();
        if (!dimensions.empty()) any_of(dimensions).set_dim_value(number());
      }
    }
  }

  std::minstd_rand random_;
};

}  // namespace qat::testing
