// Convolutions and linear layers, with their weights and biases.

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
        real_biases_(real_biases(writer.model(), op)),
        input_grid_(writer.model().input_grid(op)),
        gives_matrix_(writer.is_in_head(op.source)),
        reads_matrix_(writer.is_in_head(writer.model().ops[op.node.input()].source)),
        on_tokens_(writer.is_on_tokens(op)),
        stays_float_(writer.is_fusable() &&
                     (on_tokens_ ? !writer.fuses({input_grid_}) : !gives_matrix_ && !op.grid)) {}

  std::string write(std::string input, const Window& window, int64_t groups) {
    if (gives_matrix_ && !reads_matrix_) {
      input = writer_.requantized(name_ + ".input",
                                  onnx_.node("Flatten", name_ + ".flatten", {input}), input_grid_);
    }
    std::vector<std::string> inputs = {fenced(input), write_weights()};
    const bool takes_biases = !layer_.gains.defined() && !on_tokens_;
    if (takes_biases) inputs.push_back(write_biases());
    std::string value;
    if (on_tokens_) {
      value = onnx_.node("MatMul", name_, inputs);
    } else if (gives_matrix_) {
      value = onnx_.node("Gemm", name_, inputs);
      onnx_.set_int("transB", 1);
    } else {
      value = onnx_.node("Conv", name_, inputs);
      onnx_.set_window(window);
      onnx_.set_int("group", groups);
    }
    if (spec_ && input_grid_) writer_.file().products.push_back(value);
    if (layer_.gains.defined()) value = per_channel("Mul", ".gain", value, layer_.gains);
    return takes_biases ? value : per_channel("Add", ".bias", value, real_biases_);
  }

 private:
  // ONNX Runtime quantizes the float weights and biases of a layer that reads codes, even where the
  // biases then overflow. A Clip that changes no value hides the codes from it.
  std::string fenced(const std::string& input) {
    const bool has_floats = stays_float_ || layer_.biases.is_floating_point();
    if (!input_grid_ || !writer_.is_fusable() || !has_floats) return input;
    const Grid& grid = *input_grid_;
    return writer_.clip(name_ + ".fence", input, grid.lowest_step() * grid.scale,
                        grid.highest_step() * grid.scale);
  }

  std::string per_channel(const char* type, const char* suffix, const std::string& value,
                          const at::Tensor& constants) {
    const at::Tensor shaped = gives_matrix_ || on_tokens_ ? constants : constants.view({-1, 1, 1});
    return onnx_.node(type, name_ + suffix + ".applied",
                      {value, onnx_.constant(name_ + suffix, shaped)});
  }

  // Runtimes widen packed codes as they load the file, and then find their integer kernels. They
  // would compute in float if DequantizeLinear read the 4-bit integers itself.
  std::string stored(const std::string& name, const at::Tensor& codes) {
    const bool packs =
        writer_.packs_weights() && codes.element_size() == 1 && spec_ && spec_->bits <= kPackedBits;
    if (!packs) return onnx_.constant(name, codes);
    std::string bytes = onnx_.node("Cast", name, {onnx_.packed(name + ".packed", codes)});
    onnx_.set_type("to", codes.scalar_type());
    return bytes;
  }

  std::string dequantized(const std::string& name, const at::Tensor& codes,
                          const at::Tensor& scales, const at::Tensor& zero_points,
                          bool per_channel) {
    const auto shaped = [&](const at::Tensor& values) { return per_channel ? values : values[0]; };
    std::string result = onnx_.node(
        "DequantizeLinear", name,
        {stored(name + ".codes", codes), onnx_.constant(name + ".scale", shaped(scales)),
         onnx_.constant(name + ".zero_point", shaped(zero_points).to(codes.scalar_type()))});
    if (per_channel) onnx_.set_int("axis", on_tokens_ ? codes.dim() - 1 : 0);
    return result;
  }

  std::string write_weights() {
    const std::string name = name_ + ".weight";
    std::vector<int64_t> shape = layer_.weights.sizes().vec();
    shape.resize(4, 1);
    if (gives_matrix_ || on_tokens_) shape = {shape[0], layer_.weights.numel() / shape[0]};
    // MatMul has a column for each output.
    const auto shaped = [&](const at::Tensor& values) {
      return on_tokens_ ? values.view(shape).t() : values.view(shape);
    };
    if (!spec_) return onnx_.constant(name, shaped(layer_.weights));

    const QuantizerSpec& spec = *spec_;
    const Scheme& scheme = spec.scheme;
    const at::Tensor& scales = layer_.weight_scales;
    const at::Tensor zero_points =
        scheme.has_zero_point() ? layer_.weight_zero_points : at::zeros_like(scales, at::kInt);
    if (!writer_.is_qdq()) {
      const at::Tensor real = layer_.weight_steps().flatten(1).mul(scales.unsqueeze(1));
      RangedTensor weights = {onnx_.constant(name, shaped(real))};
      for (int64_t c = 0; c < (spec.per_channel ? scales.numel() : 1); ++c) {
        weights.grids.push_back({scales[c].item<float>(), zero_points[c].item<float>(),
                                 scheme.code_min, scheme.code_max});
      }
      writer_.file().weights.push_back(weights);
      return weights.name;
    }
    const at::Tensor codes = layer_.weights.to(storage_type(scheme.code_min, scheme.code_max));
    if (stays_float_) return foldable(name, shaped(codes), zero_points);
    if (scheme.symmetric || !spec.per_channel) {
      return dequantized(name, shaped(codes), scales, zero_points, spec.per_channel);
    }
    // ONNX Runtime would pick an integer kernel that then refuses a zero point for each channel.
    const at::Tensor rows = on_tokens_ ? shaped(codes).unsqueeze(1) : codes.view({shape[0], 1, -1});
    return onnx_.reshape(name + ".shaped", dequantized(name, rows, scales, zero_points, true),
                         shaped(codes).sizes().vec());
  }

  // ONNX Runtime turns these into float weights as it loads the file, and then lays them out for
  // its fastest kernels. It would run a DequantizeLinear for each batch.
  std::string foldable(const std::string& name, const at::Tensor& codes,
                       const at::Tensor& zero_points) {
    const auto by_output = [&](const char* suffix, const at::Tensor& values) {
      return onnx_.constant(name + suffix, on_tokens_ ? values : values.view({-1, 1, 1, 1}));
    };
    std::string steps = onnx_.node("Cast", name + ".widened", {stored(name + ".codes", codes)});
    onnx_.set_type("to", at::kFloat);
    if (zero_points.any().item<bool>()) {
      steps = onnx_.node("Sub", name + ".steps",
                         {steps, by_output(".zero_point", zero_points.to(at::kFloat))});
    }
    return onnx_.node("Mul", name, {steps, by_output(".scale", layer_.weight_scales)});
  }

  [[nodiscard]] at::Tensor bias_scales() const {
    return layer_.weight_scales.mul(input_grid_.value_or(Grid()).scale);
  }

  std::string write_biases() {
    const std::string name = name_ + ".bias";
    if (layer_.biases.is_floating_point() || !spec_ || stays_float_) {
      return onnx_.constant(name, real_biases_);
    }
    const at::Tensor scales = bias_scales();
    if (!writer_.is_qdq()) {
      RangedTensor biases = {onnx_.constant(name, real_biases_)};
      for (int64_t c = 0; c < (spec_->per_channel ? scales.numel() : 1); ++c) {
        // A float cannot hold INT32_MAX.
        biases.grids.push_back({scales[c].item<float>(), 0, INT32_MIN, 0x1p31F - 512});
      }
      return writer_.file().biases.emplace_back(std::move(biases)).name;
    }
    return dequantized(name, layer_.biases, scales, at::zeros_like(scales), spec_->per_channel);
  }

  OnnxWriter& writer_;
  OnnxBuilder& onnx_;
  const std::string& name_;
  const IntegerNode& layer_;
  const std::optional<QuantizerSpec>& spec_;
  at::Tensor real_biases_;
  const std::optional<Grid>& input_grid_;
  bool gives_matrix_;
  bool reads_matrix_;
  bool on_tokens_;
  bool stays_float_;  // ONNX Runtime has no integer kernel for it.
};

}  // namespace

std::string write_product(OnnxWriter& writer, const LoweredOp& op, std::string input,
                          const Window& window, int64_t groups) {
  return ProductWriter(writer, op).write(std::move(input), window, groups);
}

}  // namespace qat
