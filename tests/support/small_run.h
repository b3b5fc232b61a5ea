#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "core/engine/device.h"
#include "core/models/architectures.h"
#include "core/ptq/passes.h"
#include "core/sources/repeated_batch.h"
#include "core/state/initialization.h"
#include "core/step/step_timing.h"

namespace qat::testing {

inline constexpr int64_t kClasses = 10;
inline constexpr Normalization kNormalization = {{0.5, 0.4, 0.3}, {0.2, 0.25, 0.3}};

// A branch, a residual, depthwise, pooling and dropout, in a few layers.
// Only an exported file is bound to its image size.
inline Graph tiny_graph() {
  Graph graph({3, 16, 16});
  const auto conv = [&](const std::string& name, int64_t channels, int64_t size,
                        Activation activation, int64_t groups = 1, NodeId residual = kNoNode) {
    append(graph, name, conv_norm({name + "_norm"}, channels, size, 1, activation, groups),
           residual);
  };
  conv("stem", 16, 3, Activation::kRelu);
  const NodeId pool = append(graph, "pool", op::MaxPool{square_window(3, 2, 1)});
  conv("expand", 24, 1, Activation::kRelu6);
  conv("depthwise", 24, 3, Activation::kRelu6, 24);
  conv("project", 16, 1, Activation::kNone, 1, pool);
  append(graph, "mean", op::GlobalAveragePool());
  append(
      graph, "head",
      op::Linear{{.channels = kClasses, .input_dropout = 0.2, .init = WeightInit::kUniformFanIn}});
  return graph;
}

inline Model seeded_model(const Graph& graph, at::Device device,
                          const QuantizationOptions& quantization = {}) {
  Model model(graph, place_quantizers(graph, quantization), device);
  initialize_weights(model, 1);
  return model;
}

inline NamedTensors snapshot(NamedTensors tensors) {
  for (auto& [name, tensor] : tensors) tensor = tensor.cpu().clone();
  return tensors;
}

inline void copy_state(const Model& from, const Model& to) {
  const NamedTensors state = from.state();
  for (const auto& [name, tensor] : to.state()) tensor.copy_(state.at(name));
}

// The norm of the difference over that of `expected`. NaN compares as neither small nor large.
inline double relative_error(const at::Tensor& actual, const at::Tensor& expected) {
  const at::Tensor wanted = expected.cpu().to(at::kDouble);
  return actual.cpu().to(at::kDouble).sub(wanted).norm().div(wanted.norm()).item<double>();
}

// For relative_error() of a step's gradients in `type` from those in fp32. Rounding to p bits flips
// about 2^-p of the gates of ReLUs and max pools. Each flip adds or drops a whole term, so the
// error is the root of that share. In fp32, it is codes on the edge of a tie that flip.
inline double gradient_tolerance(ElementType type) {
  if (type == ElementType::kBFloat16) return 0x1p-4;     // 8 bits.
  return type == ElementType::kFloat16 ? 0x1p-5 : 0.02;  // 11 bits, rounded up.
}

// A seeded model, and all that it takes to step it.
struct SmallRun {
  SmallRun(const Graph& graph, Group& group, const StepOptions& options = {},
           at::Device device = at::kCPU, std::unique_ptr<Kernels> own_kernels = nullptr)
      : model(seeded_model(graph, device, options.quantization)),
        kernels(own_kernels ? std::move(own_kernels) : make_fused_kernels(device)),
        stepper(model, *kernels, group, with_normalization(options)),
        ranks(group),
        uploads(device) {}

  static StepOptions with_normalization(StepOptions options) {
    options.normalization = kNormalization;
    return options;
  }

  void calibrate(BatchSource& source, bool batch_statistics = true) {
    run_passes({.model = model,
                .kernels = *kernels,
                .group = ranks,
                .options = stepper.options(),
                .source = source,
                .batch_statistics = batch_statistics});
  }

  // Calibrates on `input` when QAT starts.
  void begin(PhaseKind kind, const StepInput& input) {
    stepper.begin_phase(usual_rules(kind));
    if (kind != PhaseKind::kQat) return;
    RepeatedBatch source(input, model.device());
    calibrate(source);
    stepper.begin_qat();
  }

  StepReport step(const StepInput& input, double learning_rate = 0.01) {
    stepper.launch(uploads.send(input), learning_rate);
    return stepper.finish().value_or(StepReport());
  }

  Model model;
  std::unique_ptr<Kernels> kernels;
  Stepper stepper;
  Group& ranks;
  Uploads uploads;
};

}  // namespace qat::testing
