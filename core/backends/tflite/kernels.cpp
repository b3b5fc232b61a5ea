#include "core/backends/tflite/kernels.h"

#include <ATen/ExpandUtils.h>
#include <ATen/Parallel.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <cmath>

#include "core/backends/tflite/fixed_point.h"
#include "core/kernels/reference/activation.h"
#include "core/quant/narrowed_grid.h"

namespace qat::tflite {
namespace {

using Inputs = std::span<const at::Tensor>;
using Formula = std::function<int64_t(int64_t, int64_t)>;

at::Tensor all_steps(const Grid& grid) {
  return at::arange(grid.lowest_step(), grid.highest_step() + 1, at::kFloat);
}

at::Tensor clamped_to(const Grid& grid, const at::Tensor& steps) {
  return steps.to(at::kFloat).clamp_(grid.lowest_step(), grid.highest_step());
}

// On the CPU, with broadcasting.
at::Tensor applied(const Formula& formula, const at::Tensor& a, const at::Tensor& b) {
  const at::Tensor result =
      a.cpu().expand(at::infer_size(a.sizes(), b.sizes())).clone(at::MemoryFormat::Contiguous);
  const at::Tensor second = b.cpu().expand_as(result).contiguous();
  at::parallel_for(0, result.numel(), 1 << 14,
                   [&, own = result.data_ptr<float>(), other = second.const_data_ptr<float>()](
                       int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i) {
                       own[i] = static_cast<float>(
                           formula(static_cast<int64_t>(own[i]), static_cast<int64_t>(other[i])));
                     }
                   });
  return result.to(a.device());
}

class Routines {
 public:
  Routines(const FileT& file, const CallT& call, Runtime runtime, const Processor& processor)
      : file_(file),
        call_(call),
        runtime_(runtime),
        processor_(processor),
        input_(grid_at(0)),
        output_(narrowed(grid_of(value_of(file, call.outputs.at(0))).value_or(Grid()),
                         activation_of(clamp_of(call)))) {}

  [[nodiscard]] Routine choose() const {
    switch (const Code code = code_of(file_, call_)) {
      case Code::Conv2D:
      case Code::DepthwiseConv2D:
        return convolution(code == Code::DepthwiseConv2D);
      case Code::Add:
        return of_two(sum());
      case Code::Mul:
        return of_two(product());
      case Code::Mean:
        return mean();
      case Code::MaxPool2D:
        return max_pool();
      case Code::AveragePool2D:
        return average_pool();
      case Code::HardSwish:
        return looked_up(applied(
            [&](int64_t steps, int64_t) { return fixed_point_hard_swish(steps, input_, output_); },
            all_steps(input_), all_steps(input_)));
      case Code::Logistic:
        return smooth(Activation::kSigmoid);
      case Code::Tanh:
        return smooth(Activation::kTanh);
      case Code::Gelu:
        return smooth(gelu_of(call_));
      case Code::Prelu:
        return prelu();
      default:
        return moving(code);
    }
  }

 private:
  [[nodiscard]] const ValueT& value_at(size_t index) const {
    return value_of(file_, call_.inputs.at(index));
  }
  [[nodiscard]] Grid grid_at(size_t index) const {
    return grid_of(value_at(index)).value_or(Grid());
  }
  [[nodiscard]] at::Tensor constant_at(size_t index) const {
    return constant_of(file_, call_.inputs.at(index));
  }
  [[nodiscard]] std::vector<int64_t> integers_at(size_t index) const {
    return integers_of(file_, call_.inputs.at(index));
  }
  [[nodiscard]] bool is_float() const { return value_at(0).type == Type::kFloat32; }
  [[nodiscard]] bool is_wide() const { return value_at(0).type == Type::kInt16; }

  // LiteRT keeps for its portable kernels what has a ratio of scales outside XNNPACK's limits.
  [[nodiscard]] bool is_for_xnnpack(float ratio, float least) const {
    return runtime_ != Runtime::kMicro && ratio >= least && ratio < 256;
  }

  [[nodiscard]] Routine looked_up(const at::Tensor& results) const {
    return lookup_routine(clamped_to(output_, results), {-input_.lowest_step()}, processor_.device);
  }

  [[nodiscard]] Routine of_two(const Formula& formula) const {
    if (is_constant(file_, call_.inputs.at(1)))
      throw std::invalid_argument("it adds or multiplies constant codes");
    if (is_wide()) {
      return [formula, output = output_](Inputs inputs) {
        return clamped_to(output, applied(formula, inputs[0], inputs[1]));
      };
    }
    const at::Tensor table =
        applied(formula, all_steps(input_).unsqueeze(1), all_steps(grid_at(1)));
    return lookup_routine(clamped_to(output_, table),
                          {-input_.lowest_step(), -grid_at(1).lowest_step()}, processor_.device);
  }

  [[nodiscard]] Formula sum() const {
    const float of_a = input_.scale / output_.scale;
    const float of_b = grid_at(1).scale / output_.scale;
    if (!is_for_xnnpack(of_a, 0x1p-10F) || !is_for_xnnpack(of_b, 0x1p-10F)) {
      return FixedPointSum(input_, grid_at(1), output_);
    }
    const int shift = 20 - std::ilogb(std::max(of_a, of_b));
    return [shift, times_a = std::lrint(std::ldexp(of_a, shift)),
            times_b = std::lrint(std::ldexp(of_b, shift))](int64_t a, int64_t b) {
      return (a * times_a + b * times_b + (int64_t{1} << (shift - 1))) >> shift;
    };
  }

  [[nodiscard]] Formula product() const {
    const float factor = input_.scale * grid_at(1).scale / output_.scale;
    if (is_for_xnnpack(factor, 0x1p-16F)) {
      return
          [factor](int64_t a, int64_t b) { return std::lrint(static_cast<float>(a * b) * factor); };
    }
    return
        [times = multiplier_for(grid_at(1).scale)](int64_t a, int64_t b) { return times(a * b); };
  }

  // Of a product and of a PReLU, which only Micro works out in doubles.
  [[nodiscard]] Multiplier multiplier_for(float other_scale) const {
    return Multiplier::of(runtime_ == Runtime::kMicro
                              ? static_cast<double>(input_.scale) * other_scale / output_.scale
                              : input_.scale * other_scale / output_.scale);
  }

  [[nodiscard]] Routine prelu() const {
    const Formula formula = [above = multiplier_for(1), below = multiplier_for(grid_at(1).scale)](
                                int64_t steps, int64_t slope) {
      return steps >= 0 ? above(steps) : below(steps * slope);
    };
    return [formula, slopes = constant_at(1).to(at::kFloat), output = output_](Inputs inputs) {
      return clamped_to(output, applied(formula, inputs[0], slopes));
    };
  }

  // Micro gives the end of the curve for all that lies beyond what its four integer bits may hold.
  [[nodiscard]] Routine smooth(Activation activation) const {
    const at::Tensor results = smooth_curve(activation, input_, output_).round();
    if (runtime_ != Runtime::kMicro) return looked_up(results);
    const double reach = std::floor(std::ldexp(15, -std::ilogb(input_.scale) - 1));
    return looked_up(results.masked_fill(all_steps(input_).ge(reach), output_.highest_step())
                         .masked_fill(all_steps(input_).le(-reach), output_.lowest_step()));
  }

  [[nodiscard]] Routine mean() const {
    const int64_t count = int64_t{value_at(0).shape.at(1)} * value_at(0).shape.at(2);
    const auto sums_of = [](Inputs inputs) { return inputs[0].sum({1, 2}, true, at::kDouble); };
    if (runtime_ == Runtime::kMicro) {
      return [=, output = output_,
              times = Multiplier::for_mean(static_cast<double>(input_.scale) / output_.scale,
                                           count)](Inputs inputs) {
        return clamped_to(output, multiplied(sums_of(inputs).to(at::kLong), {&times, 1}));
      };
    }
    // XNNPACK sums the codes, and takes both zero points into one float.
    const float factor = input_.scale / output_.scale * (1 / static_cast<float>(count));
    const float zeros = static_cast<float>(count) * input_.zero_point;
    return [=, output = output_, shift = output_.zero_point - zeros * factor](Inputs inputs) {
      const at::Tensor sums = sums_of(inputs).add_(zeros).to(at::kFloat);
      return clamped_to(output, sums.mul_(factor).add_(shift).round_().sub_(output.zero_point));
    };
  }

  [[nodiscard]] Routine max_pool() const {
    return [window = window_of(file_, call_)](Inputs inputs) {
      return at::max_pool2d(with_sides(inputs[0], window, -kInfinity).permute({0, 3, 1, 2}),
                            {window.height.size, window.width.size},
                            {window.height.stride, window.width.stride})
          .permute({0, 2, 3, 1});
    };
  }

  // The mean of the codes that lie within the map, with ties away from zero.
  [[nodiscard]] Routine average_pool() const {
    return [window = window_of(file_, call_), zero_point = input_.zero_point,
            rounds = !is_float()](Inputs inputs) {
      const auto sums_of = [&](const at::Tensor& map) {
        return at::avg_pool2d(with_sides(map.to(at::kDouble), window, 0).permute({0, 3, 1, 2}),
                              {window.height.size, window.width.size},
                              {window.height.stride, window.width.stride}, 0, false, true, 1)
            .permute({0, 2, 3, 1});
      };
      const at::Tensor& map = inputs[0];
      const at::Tensor means =
          sums_of(map.add(zero_point)).div(sums_of(map.new_ones({1, map.size(1), map.size(2), 1})));
      if (!rounds) return means.to(at::kFloat);
      return means.add(means.sign(), 0.5).trunc_().sub_(zero_point).to(at::kFloat);
    };
  }

  [[nodiscard]] Routine convolution(bool is_depthwise) const {
    const at::Tensor stored = constant_at(1);
    const at::Tensor codes =
        is_depthwise ? stored.permute({3, 0, 1, 2}) : stored.permute({0, 3, 1, 2});
    const op::Conv conv = {.weights = {.channels = codes.size(0)},
                           .window = window_of(file_, call_),
                           .groups = value_at(0).shape.at(3) / std::max<int64_t>(codes.size(1), 1)};
    const GridsT* const grids = value_at(1).grids.get();
    const at::Tensor biases = constant_at(2).to(processor_.device, at::kLong);
    if (grids == nullptr || std::ssize(grids->scales) != codes.size(0) ||
        biases.numel() != codes.size(0)) {
      throw std::invalid_argument("a layer lacks a scale or a bias for each channel");
    }
    const Routine sums = sums_routine(conv, codes.to(at::kFloat), input_, processor_);
    if (runtime_ != Runtime::kMicro) {
      std::vector<float> factors = grids->scales;
      for (float& factor : factors) factor = input_.scale * factor / output_.scale;
      return [sums, biases = biases.to(at::kInt), output = output_,
              factors = at::tensor(factors).to(processor_.device)](Inputs inputs) {
        return clamped_to(
            output, sums(inputs).to(at::kInt).add_(biases).to(at::kFloat).mul_(factors).round_());
      };
    }
    std::vector<Multiplier> multipliers;
    for (const double scale : grids->scales) {
      const double factor = input_.scale * scale / output_.scale;
      multipliers.push_back(is_wide() ? Multiplier::for_wide_sums(factor) : Multiplier::of(factor));
    }
    return [sums, biases, multipliers, output = output_](Inputs inputs) {
      return clamped_to(output, requantized(sums(inputs), biases, multipliers));
    };
  }

  // Those that only move codes. The file has one image, and these have any number.
  [[nodiscard]] Routine moving(Code code) const {
    std::vector<int64_t> shape = shape_of(value_of(file_, call_.outputs.at(0)));
    shape.at(0) = -1;
    switch (code) {
      case Code::Reshape:
        return [shape](Inputs inputs) { return inputs[0].reshape(shape); };
      case Code::Pad:
      case Code::PadV2: {
        const std::vector<int64_t> sides = integers_at(1);
        const float lowest = is_float() ? -kInfinity : input_.lowest_step();
        return [window = Window{{1, 1, sides.at(2), sides.at(3)}, {1, 1, sides.at(4), sides.at(5)}},
                filler = code == Code::Pad ? 0 : lowest](Inputs inputs) {
          return with_sides(inputs[0], window, filler);
        };
      }
      case Code::Concatenation:
        return [axis = options_of<ConcatOptionsT>(call_).axis](Inputs inputs) {
          return at::cat(at::TensorList(inputs.data(), inputs.size()), axis);
        };
      case Code::Slice:
        return [begin = integers_at(1), shape](Inputs inputs) {
          at::Tensor part = inputs[0];
          for (int64_t axis = 1; axis < std::ssize(shape); ++axis)
            part = part.narrow(axis, begin.at(axis), shape[axis]);
          return part;
        };
      case Code::Gather:
        return [axis = options_of<GatherOptionsT>(call_).axis,
                chosen = constant_at(1).to(processor_.device, at::kLong)](Inputs inputs) {
          return inputs[0].index_select(axis, chosen);
        };
      default:
        throw std::invalid_argument(fmt::format(
            "it has the operator {}, which qat-train does not write", static_cast<int>(code)));
    }
  }

  const FileT& file_;
  const CallT& call_;
  Runtime runtime_;
  Processor processor_;
  Grid input_;
  Grid output_;  // Without the codes that its clamp rules out.
};

}  // namespace

at::Tensor with_sides(const at::Tensor& map, const Window& window, float filler) {
  return at::constant_pad_nd(map,
                             {0, 0, window.width.padding_before, window.width.padding_after,
                              window.height.padding_before, window.height.padding_after},
                             filler);
}

at::Tensor smooth_curve(Activation activation, const Grid& input, const Grid& output) {
  return reference::activate(all_steps(input).mul(input.scale).to(at::kDouble), activation, 0)
      .div(static_cast<double>(output.scale));
}

Routine routine_of(const FileT& file, const CallT& call, Runtime runtime,
                   const Processor& processor) {
  if (Routine in_floats = float_routine_of(file, call, processor.device)) return in_floats;
  if (is_constant(file, call.inputs.at(0)))
    throw std::invalid_argument("an operator lacks an input");
  return Routines(file, call, runtime, processor).choose();
}

}  // namespace qat::tflite
