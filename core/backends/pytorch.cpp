#include <ATen/ops/_make_per_channel_quantized_tensor.h>
#include <ATen/ops/_make_per_tensor_quantized_tensor.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros_like.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>

#include "core/backends/qdq.h"
#include "core/backends/registry.h"

namespace qat {
namespace {

// "features.3" for "features.3.conv.1.0".
std::string block_of(const std::string& layer) {
  return layer.substr(0, layer.find('.', layer.find('.') + 1));
}

// What torchvision's quantized models call the module whose output an operation gives.
std::string module_of(const Graph& graph, const LoweredOp& op) {
  if (op.source == 0) return "quant";
  const std::string& layer = graph[op.source].name;
  const std::string parent = layer.substr(0, layer.rfind('.'));
  if (op.node.has_weights()) return layer;
  if (op.node.is<op::Multiply>()) return parent + ".skip_mul";
  // In a Sequential: after the batch norm, or else after the layer.
  if (op.node.residual() == kNoNode)
    return parent + (graph[op.source].norm() != nullptr ? ".2" : ".1");
  if (layer.starts_with("layer"))
    return parent + (layer.ends_with('3') ? ".skip_add_relu" : ".add_relu");
  return block_of(layer) + ".skip_add";
}

at::Tensor quantized_weights(const IntegerNode& layer, const QuantizerSpec& spec) {
  const at::Tensor codes = layer.weight_steps().to(at::kChar);
  const at::Tensor& scales = layer.weight_scales;
  if (!spec.per_channel)
    return at::_make_per_tensor_quantized_tensor(codes, scales[0].item<double>(), 0);
  return at::_make_per_channel_quantized_tensor(codes, scales.to(at::kDouble),
                                                at::zeros_like(scales, at::kLong), 0);
}

// libtorch's pickle_save() would add type tags, which torch.load refuses by default.
std::string as_torch_save(const c10::IValue& value) {
  std::string pickle;
  torch::jit::Pickler pickler([&](const char* bytes, size_t size) { pickle.append(bytes, size); },
                              nullptr, nullptr, nullptr, nullptr, /*tag_aggregates=*/false);
  pickler.protocol();
  pickler.pushIValue(value);
  pickler.stop();
  std::string file;
  caffe2::serialize::PyTorchStreamWriter archive([&](const void* bytes, size_t size) {
    file.append(static_cast<const char*>(bytes), size);
    return size;
  });
  archive.writeRecord("data.pkl", pickle.data(), pickle.size());
  int number = 0;
  for (const at::Tensor& tensor : pickler.tensorData()) {
    const torch::jit::WriteableTensorData stored = torch::jit::getWriteableTensorData(tensor);
    archive.writeRecord("data/" + std::to_string(number++), stored.data(), stored.sizeInBytes());
  }
  archive.writeEndOfFile();
  return file;
}

std::string state_dict_of(const LoweredModel& model) {
  const auto& [graph, nodes, placement] = model.integers;
  c10::Dict<std::string, at::Tensor> state;
  const auto add_grid = [&](const std::string& module, const Grid& grid) {
    const std::vector<int64_t> shape(module == "quant" ? 1 : 0, 1);
    state.insert(module + ".scale", at::full(shape, grid.scale, at::kFloat));
    state.insert(module + ".zero_point", at::full(shape, grid.zero_point, at::kLong));
  };
  for (const LoweredOp& op : model.ops) {
    const std::string module = module_of(graph, op);
    const IntegerNode& layer = nodes[op.source];
    if (op.node.has_weights()) {
      const std::optional<QuantizerSpec>& spec = placement[op.source].weights;
      state.insert(module + ".weight", spec ? quantized_weights(layer, *spec) : layer.weights);
      state.insert(module + ".bias", real_biases(model, op));
    }
    // PyTorch fixes the grids of gates, and pools keep their input's.
    const bool borrows = placement[op.source].borrows_output;
    if (!op.grid || borrows || is_gate(op.node.activation())) continue;
    add_grid(module, *op.grid);
  }
  // A MobileNet's block has that module even where it adds nothing.
  for (const LoweredOp& op : model.ops) {
    const std::string block = block_of(op.node.name);
    if (op.node.name.starts_with(block + ".conv.") || op.node.name.starts_with(block + ".block."))
      add_grid(block + ".skip_add", Grid());
  }
  return as_torch_save(state);
}

// PyTorch's own engines, FBGEMM and QNNPACK.
class PyTorchBackend final : public QdqBackend {
 public:
  [[nodiscard]] GridConstraints constrain(const Graph& graph, const Target& target) const override {
    GridConstraints constraints = usual_constraints(graph, target);
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (is_gate(graph[id].activation())) constraints[id].fix_to(kSigmoidGrid);
      if (graph[id].activation() == Activation::kTanh) constraints[id].fix_to(kTanhGrid);
    }
    return constraints;
  }

  // With 7 bits, only the ranges are fitted to 0..127. The kernels clamp at the end of a byte.
  [[nodiscard]] LoweredModel lower(IntegerModel integers) const override {
    return qat::lower(std::move(integers), [](LoweredModel& model, LoweredOp op) {
      if (op.grid && op.grid->code_max == INT8_MAX) op.grid->code_max = UINT8_MAX;
      model.add(std::move(op));
    });
  }

  [[nodiscard]] std::vector<std::string> side_files() const override { return {"int8.pt"}; }

  [[nodiscard]] std::vector<std::string> write_side_files(
      const ModelCard& /*card*/, const LoweredModel& model) const override {
    return {state_dict_of(model)};
  }
};

}  // namespace

const Backend& pytorch_backend() {
  static const PyTorchBackend backend;
  return backend;
}

}  // namespace qat
