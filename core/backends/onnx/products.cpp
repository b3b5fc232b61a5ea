// Convolutions and linear layers, with their weights and biases.

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros_like.h>

#include <utility>

#include "core/backends/onnx/writer.h"

namespace qat {
namespace {

class ProductWriter {
 public:
  ProductWriter(OnnxWriter& writer, const LoweredOp& op)
      : writer_(writer),
        onnx_(writer.onnx()),
        name_(op.node.name),
        layer_(writer.model().integers.nodes[op.source]),
        spec_(writer.model().integers.placement[op.source].weights),
        input_grid_(writer.model().input_grid(op)),
        gives_matrix_(writer.is_in_head(op.source)),
        reads_matrix_(writer.is_in_head(writer.model().ops[op.node.input()].source)) {}

  std::string write(std::string input, const Window& window, int64_t groups) {
    if (gives_matrix_ && !reads_matrix_) {
      input = writer_.requantized(name_ + ".input",
                                  onnx_.node("Flatten", name_ + ".flatten", {input}), input_grid_);
    }
    std::vector<std::string> inputs = {fenced(input), write_weights()};
    if (!layer_.gains.defined()) inputs.push_back(write_biases());
    std::string value = onnx_.node(gives_matrix_ ? "Gemm" : "Conv", name_, inputs);
    if (gives_matrix_) {
      onnx_.set_int("transB", 1);
    } else {
      onnx_.set_window(window);
      onnx_.set_int("group", groups);
    }
    if (!layer_.gains.defined()) return value;
    return per_channel("Add", ".bias", per_channel("Mul", ".gain", value, layer_.gains),
                       layer_.biases);
  }

 private:
  // ONNX Runtime quantizes the float weights and biases of a layer that reads codes, even where the
  // biases then overflow. A Clip that changes no value hides the codes from it.
  std::string fenced(const std::string& input) {
    if (!input_grid_ || !writer_.is_fusable() || !layer_.biases.is_floating_point()) return input;
    const Grid& grid = *input_grid_;
    return writer_.clip(name_ + ".fence", input, grid.lowest_step() * grid.scale,
                        grid.highest_step() * grid.scale);
  }

  std::string per_channel(const char* type, const char* suffix, const std::string& value,
                          const at::Tensor& constants) {
    const at::Tensor shaped = gives_matrix_ ? constants : constants.view({-1, 1, 1});
    return onnx_.node(type, name_ + suffix + ".applied",
                      {value, onnx_.constant(name_ + suffix, shaped)});
  }

  std::string dequantized(const std::string& name, const at::Tensor& codes,
                          const at::Tensor& scales, const at::Tensor& zero_points,
                          bool per_channel) {
    const auto shaped = [&](const at::Tensor& values) { return per_channel ? values : values[0]; };
    std::string result = onnx_.node(
        "DequantizeLinear", name,
        {onnx_.constant(name + ".codes", codes), onnx_.constant(name + ".scale", shaped(scales)),
         onnx_.constant(name + ".zero_point", shaped(zero_points).to(codes.scalar_type()))});
    if (per_channel) onnx_.set_int("axis", 0);
    return result;
  }

  std::string write_weights() {
    const std::string name = name_ + ".weight";
    std::vector<int64_t> shape = layer_.weights.sizes().vec();
    shape.resize(4, 1);
    if (gives_matrix_) shape = {shape[0], layer_.weights.numel() / shape[0]};
    if (!spec_) return onnx_.constant(name, layer_.weights.view(shape));

    const QuantizerSpec& spec = *spec_;
    const Scheme& scheme = spec.scheme;
    const at::Tensor& scales = layer_.weight_scales;
    const at::Tensor zero_points =
        scheme.has_zero_point() ? layer_.weight_zero_points : at::zeros_like(scales, at::kInt);
    if (!writer_.is_qdq()) {
      const at::Tensor real = layer_.weight_steps().flatten(1).mul(scales.unsqueeze(1));
      RangedTensor weights = {onnx_.constant(name, real.view(shape)), spec};
      for (int64_t c = 0; c < (spec.per_channel ? scales.numel() : 1); ++c) {
        weights.grids.push_back({scales[c].item<float>(), zero_points[c].item<float>(),
                                 scheme.code_min, scheme.code_max});
      }
      writer_.note_ranged_weights(weights);
      return weights.name;
    }
    const at::Tensor codes = layer_.weights.to(storage_type(scheme.code_min, scheme.code_max));
    if (scheme.symmetric || !spec.per_channel) {
      return dequantized(name, codes.view(shape), scales, zero_points, spec.per_channel);
    }
    // ONNX Runtime would pick an integer kernel that then refuses a zero point for each channel.
    return onnx_.node("Reshape", name + ".shaped",
                      {dequantized(name, codes.view({shape[0], 1, -1}), scales, zero_points, true),
                       onnx_.constant(name + ".shape", at::tensor(shape, at::kLong))});
  }

  std::string write_biases() {
    const std::string name = name_ + ".bias";
    if (layer_.biases.is_floating_point() || !input_grid_ || !spec_) {
      return onnx_.constant(name, layer_.biases);
    }
    const at::Tensor scales = layer_.weight_scales.mul(input_grid_->scale);
    if (!writer_.is_qdq()) return onnx_.constant(name, scales.mul(layer_.biases));
    return dequantized(name, layer_.biases, scales, at::zeros_like(scales), spec_->per_channel);
  }

  OnnxWriter& writer_;
  OnnxBuilder& onnx_;
  const std::string& name_;
  const IntegerNode& layer_;
  const std::optional<QuantizerSpec>& spec_;
  const std::optional<Grid>& input_grid_;
  bool gives_matrix_;
  bool reads_matrix_;
};

}  // namespace

std::string write_product(OnnxWriter& writer, const LoweredOp& op, std::string input,
                          const Window& window, int64_t groups) {
  return ProductWriter(writer, op).write(std::move(input), window, groups);
}

}  // namespace qat
