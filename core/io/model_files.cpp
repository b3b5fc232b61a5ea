#include "core/io/model_files.h"

#include <ATen/ops/scalar_tensor.h>

#include "core/base/error.h"
#include "core/state/initialization.h"

namespace qat {
namespace {

TensorFile with_header(FileKind kind, const ModelCard& card, NamedTensors tensors) {
  TensorFile file = {std::move(tensors), to_metadata(kind, card)};
  file.metadata["format"] = "pt";  // Hugging Face's loaders ask for it.
  return with_checksum(std::move(file));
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

  [[nodiscard]] float code(const std::string& name, const Scheme& scheme) const {
    const auto value = get(name, {}, at::kInt).item<float>();
    if (value < scheme.code_min || value > scheme.code_max) fail(name, "is not a code");
    return value;
  }

 private:
  [[noreturn]] void fail(const std::string& name, const char* problem) const {
    throw InputError("{}: the tensor '{}' {}. Copy or export the file again", source_, name,
                     problem);
  }

  const NamedTensors& tensors_;
  const std::string& source_;
};

IntegerNode read_layer(const TensorSource& file, const ModelCard& card, NodeId id) {
  const Node& node = card.graph[id];
  const int64_t channels = card.graph.channels(id);
  const std::optional<QuantizerSpec>& spec = card.placement[id].weights;
  const auto per_channel = [&](const char* suffix, at::ScalarType type) {
    return file.get(node.name + suffix, {channels}, type);
  };
  IntegerNode layer = {
      .weights = file.get(node.name + ".weight", card.graph.weight_shape(id),
                          spec ? code_type(spec->scheme) : at::kFloat),
      .biases = per_channel(".bias",
                            card.placement.bias_bits(card.graph, id) > 0 ? at::kInt : at::kFloat)};
  if (!spec) return layer;
  layer.weight_scales = file.scales(node.name + ".weight_scale", {channels});
  if (spec->scheme.has_zero_point()) {
    layer.weight_zero_points = per_channel(".weight_zero_point", at::kInt);
  }
  if (node.norm() != nullptr && !card.placement.numerics.folds_norm)
    layer.gains = per_channel(".gain", at::kFloat);
  return layer;
}

}  // namespace

Model make_model(const ModelCard& card, at::Device device) {
  return {card.graph, card.placement, device};
}

TensorFile to_float_file(const ModelCard& card, const Model& model, int64_t steps) {
  NamedTensors tensors = model.float_state();
  // timm's models have no such tensors.
  std::erase_if(tensors, [](const NamedTensors::value_type& named) {
    return named.first.ends_with(kOutputScaleSuffix) && named.second.eq(1).all().item<bool>();
  });
  for (NodeId id = 0; id < card.graph.size(); ++id) {
    if (const BatchNorm* norm = card.graph[id].norm()) {
      tensors[norm->name + ".num_batches_tracked"] = at::scalar_tensor(steps, at::kLong);
    }
  }
  return with_header(FileKind::kFloat, card, std::move(tensors));
}

Model read_float_model(const Graph& graph, const NamedTensors& tensors, const std::string& source,
                       at::Device device) {
  Model model(graph, no_quantizers(graph), device);
  NamedTensors weights = model.float_state();
  std::erase_if(weights, [&](const auto& named) {
    return named.first.ends_with(kOutputScaleSuffix) && !tensors.contains(named.first);
  });
  restore_tensors(weights, tensors, source);
  load_float_weights(model, weights, source);  // For its checks of the values.
  return model;
}

TensorFile to_int8_file(const ModelCard& card, const IntegerModel& model) {
  const Placement& placement = card.placement;
  NamedTensors tensors;
  const auto add_grid = [&](int quantizer, const std::optional<Grid>& grid) {
    if (!grid) return;
    const std::string& name = placement.quantizers[quantizer].name;
    tensors[name + ".scale"] = at::scalar_tensor(grid->scale, at::kFloat);
    tensors[name + ".zero_point"] = at::scalar_tensor(grid->zero_point, at::kInt);
  };
  for (NodeId id = 0; id < model.graph.size(); ++id) {
    const IntegerNode& node = model.nodes[id];
    add_grid(placement[id].inner, node.inner);
    add_grid(placement[id].output, node.output);
    auto plain = node.plain_parameters.begin();
    for (const Parameter& parameter : model.graph.parameters(id)) {
      if (parameter.role == Parameter::Role::kPlain) tensors[parameter.name] = *plain++;
    }
    for (const auto& [suffix, tensor] :
         {std::pair(".weight", node.weights), std::pair(".weight_scale", node.weight_scales),
          std::pair(".weight_zero_point", node.weight_zero_points), std::pair(".gain", node.gains),
          std::pair(".bias", node.biases), std::pair(kOutputScaleSuffix, node.output_scales)}) {
      if (tensor.defined()) tensors[model.graph[id].name + suffix] = tensor;
    }
  }
  return with_header(FileKind::kInt8, card, std::move(tensors));
}

IntegerModel read_int8_file(const ModelCard& card, const NamedTensors& tensors,
                            const std::string& source) {
  const Placement& placement = card.placement;
  const TensorSource file(tensors, source);
  const auto read_grid = [&](int index) -> std::optional<Grid> {
    if (index == kNoQuantizer) return std::nullopt;
    const ActivationQuantizer& quantizer = placement.quantizers[index];
    const Scheme& scheme = quantizer.spec.scheme;
    return Grid{file.scales(quantizer.name + ".scale", {}).item<float>(),
                file.code(quantizer.name + ".zero_point", scheme), scheme.code_min,
                scheme.code_max};
  };
  IntegerModel model = {card.graph, {}, placement};
  for (NodeId id = 0; id < card.graph.size(); ++id) {
    IntegerNode integers =
        card.graph[id].has_weights() ? read_layer(file, card, id) : IntegerNode();
    for (const Parameter& parameter : card.graph.parameters(id)) {
      if (parameter.role != Parameter::Role::kPlain) continue;
      integers.plain_parameters.push_back(file.get(parameter.name, parameter.shape, at::kFloat));
    }
    if (const Node& node = card.graph[id]; node.rescales()) {
      integers.output_scales =
          file.scales(node.name + kOutputScaleSuffix, {card.graph.channels(id)});
    }
    integers.inner = read_grid(placement[id].inner);
    integers.output = read_grid(placement[id].output);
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
