#include "core/formats/model_files.h"

#include <ATen/ops/scalar_tensor.h>

#include "core/base/error.h"

namespace qat {
namespace {

Placement placement_of(const ModelCard& card) {
  return place_quantizers(card.graph, find_target(card.target), card.full_range_weights);
}

TensorFile with_header(FileKind kind, const ModelCard& card, NamedTensors tensors) {
  TensorFile file = {std::move(tensors), to_metadata(kind, card)};
  file.metadata["format"] = "pt";  // Hugging Face's loaders ask for it.
  return file;
}

class TensorSource {
 public:
  TensorSource(const NamedTensors& tensors, const std::string& source)
      : tensors_(tensors), source_(source) {}

  [[nodiscard]] at::Tensor get(const std::string& name, at::IntArrayRef shape,
                               at::ScalarType type) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) fail(name, "is missing");
    if (found->second.sizes() != shape || found->second.scalar_type() != type) {
      fail(name, "has the wrong shape or type");
    }
    return found->second;
  }

  [[nodiscard]] at::Tensor scales(const std::string& name, at::IntArrayRef shape) const {
    at::Tensor values = get(name, shape, at::kFloat);
    if (!values.gt(0).logical_and(values.isfinite()).all().item<bool>()) {
      fail(name, "is not a positive number");
    }
    return values;
  }

  [[nodiscard]] float code(const std::string& name, const ActivationQuantizer& quantizer) const {
    const int value = get(name, {}, at::kInt).item<int>();
    if (value < quantizer.code_min || value > quantizer.code_max) fail(name, "is not a code");
    return static_cast<float>(value);
  }

 private:
  [[noreturn]] void fail(const std::string& name, const char* problem) const {
    throw InputError("{}: the tensor '{}' {}. Copy or export the file again", source_, name,
                     problem);
  }

  const NamedTensors& tensors_;
  const std::string& source_;
};

}  // namespace

Model make_model(const ModelCard& card, at::Device device) {
  return {card.graph, placement_of(card), device};
}

TensorFile to_float_file(const ModelCard& card, const Model& model, int64_t steps) {
  NamedTensors tensors = model.float_state();
  for (NodeId id = 0; id < card.graph.size(); ++id) {
    if (const auto& norm = card.graph[id].norm) {
      tensors[norm->name + ".num_batches_tracked"] = at::scalar_tensor(steps, at::kLong);
    }
  }
  return with_header(FileKind::kFloat, card, std::move(tensors));
}

TensorFile to_int8_file(const ModelCard& card, const IntegerModel& model) {
  const Placement placement = placement_of(card);
  NamedTensors tensors;
  const auto add_grid = [&](int quantizer, const std::optional<Grid>& grid) {
    if (!grid) return;
    const std::string& name = placement.quantizers[quantizer].name;
    tensors[name + ".scale"] = at::scalar_tensor(grid->scale, at::kFloat);
    tensors[name + ".zero_point"] = at::scalar_tensor(grid->zero_point, at::kInt);
  };
  for (NodeId id = 0; id < model.graph.size(); ++id) {
    const IntegerNode& node = model.nodes[id];
    add_grid(placement[id].before_add, node.before_add);
    add_grid(placement[id].output, node.output);
    if (!model.graph[id].has_weights()) continue;
    const std::string& name = model.graph[id].name;
    tensors[name + ".weight"] = node.weights;
    tensors[name + ".weight_scale"] = node.weight_scales;
    tensors[name + ".bias"] = node.biases;
  }
  return with_header(FileKind::kInt8, card, std::move(tensors));
}

IntegerModel read_int8_file(const ModelCard& card, const NamedTensors& tensors,
                            const std::string& source) {
  const Placement placement = placement_of(card);
  const TensorSource file(tensors, source);
  const auto read_grid = [&](int index) -> std::optional<Grid> {
    if (index == kNoQuantizer) return std::nullopt;
    const ActivationQuantizer& quantizer = placement.quantizers[index];
    return Grid{file.scales(quantizer.name + ".scale", {}).item<float>(),
                file.code(quantizer.name + ".zero_point", quantizer),
                static_cast<float>(quantizer.code_min), static_cast<float>(quantizer.code_max)};
  };
  IntegerModel model = {card.graph, {}};
  for (NodeId id = 0; id < card.graph.size(); ++id) {
    const Node& node = card.graph[id];
    IntegerNode integers = {.before_add = read_grid(placement[id].before_add),
                            .output = read_grid(placement[id].output)};
    if (node.has_weights()) {
      integers.weights = file.get(node.name + ".weight", card.graph.weight_shape(id), at::kChar);
      integers.weight_scales = file.scales(node.name + ".weight_scale", {node.channels});
      integers.biases = file.get(node.name + ".bias", {node.channels}, at::kInt);
    }
    model.nodes.push_back(std::move(integers));
  }
  return model;
}

void restore_tensors(const NamedTensors& destination, const NamedTensors& tensors,
                     const std::string& source) {
  const TensorSource file(tensors, source);
  for (const auto& [name, tensor] : destination) {
    tensor.copy_(file.get(name, tensor.sizes(), tensor.scalar_type()));
  }
}

}  // namespace qat
