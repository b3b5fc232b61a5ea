#include "core/io/onnx_import/old_opsets.h"

namespace qat::onnx_import {
namespace {

constexpr int64_t kFirstPlainOpset = 7;

void reshape_input(Call& call, size_t index, const Shape& shape, std::deque<Value>& store) {
  call.inputs[index] = call.is_constant(index)
                           ? &store.emplace_back(reshaped(call.constant(index), shape))
                           : &store.emplace_back(reshaped(call.view(index), shape));
}

// The second input's axes start at `axis` of the first's, and need not end with its last.
void line_up_at(Call& call, int64_t axis, std::deque<Value>& store) {
  const size_t rank = shape_of(call.input(0)).size();
  Shape shape = shape_of(call.input(1));
  shape.resize(std::max(shape.size(), rank - position_in(rank, axis)), 1);
  reshape_input(call, 1, shape, store);
}

}  // namespace

void update_attributes(FileNode& node, int64_t opset) {
  constexpr int64_t kFirstWithSoftmaxOfLastAxis = 13;
  if (opset < kFirstWithSoftmaxOfLastAxis && node.type == "Softmax") {
    node.numbers.emplace("axis", Array{{}, {1}, true});
  }
  if (opset >= kFirstPlainOpset) return;
  if (node.type == "Concat") node.numbers.emplace("axis", Array{{}, {1}, true});
  if (node.numbers.contains("paddings")) node.numbers["pads"] = node.numbers["paddings"];
  if (node.type == "Cast" && node.texts.contains("to")) {
    constexpr double kFloatType = 1;
    constexpr double kInt64Type = 7;
    const std::string& type = node.texts["to"];
    const bool is_float = type.starts_with("FLOAT") || type == "DOUBLE";
    node.numbers["to"] = {{}, {is_float ? kFloatType : kInt64Type}, true};
  }
}

void update_inputs(Call& call, int64_t opset, std::deque<Value>& store) {
  if (opset >= kFirstPlainOpset) return;
  if (call.node.type == "Gemm") {
    for (const size_t index : {0, 1}) {
      const Shape shape = shape_of(call.input(index));
      if (shape.size() <= 2) continue;
      reshape_input(call, index, {shape[0], count_of({shape.begin() + 1, shape.end()})}, store);
    }
  } else if (call.node.type == "PRelu") {
    if (shape_of(call.input(1)).size() == 1) line_up_at(call, 1, store);
  } else if (call.integer("broadcast", 0) != 0 && call.node.numbers.contains("axis")) {
    line_up_at(call, call.integer("axis", 0), store);
  }
}

}  // namespace qat::onnx_import
