#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "core/engine/device.h"
#include "core/state/initialization.h"
#include "core/models/registry.h"
#include "core/ptq/step_timing.h"

namespace qat::testing {

inline constexpr int64_t kClasses = 10;
inline constexpr Normalization kNormalization = {{0.5, 0.4, 0.3}, {0.2, 0.25, 0.3}};

// Every kind of node in a few layers: a branch, a residual, depthwise, pooling and dropout.
inline Graph tiny_graph() {
  Graph graph;
  const auto conv = [&](const std::string& name, int64_t channels, int64_t size,
                        Activation activation) -> Node {
    return {.op = Op::kConv,
            .name = name,
            .input = graph.output(),
            .channels = channels,
            .window = square_window(size, 1, size / 2),
            .norm = BatchNorm{.name = name + "_norm"},
            .activation = activation};
  };
  graph.add(conv("stem", 16, 3, Activation::kRelu));
  const NodeId pool = graph.add({.op = Op::kMaxPool,
                                 .name = "pool",
                                 .input = graph.output(),
                                 .window = square_window(3, 2, 1)});
  graph.add(conv("expand", 24, 1, Activation::kRelu6));
  Node depthwise = conv("depthwise", 24, 3, Activation::kRelu6);
  depthwise.groups = 24;
  graph.add(depthwise);
  Node project = conv("project", 16, 1, Activation::kNone);
  project.residual = pool;
  graph.add(project);
  graph.add({.op = Op::kGlobalAveragePool, .name = "mean", .input = graph.output()});
  graph.add({.op = Op::kLinear,
             .name = "head",
             .input = graph.output(),
             .channels = kClasses,
             .input_dropout = 0.2,
             .init = WeightInit::kUniformFanIn});
  return graph;
}

inline Model seeded_model(const Graph& graph, at::Device device,
                          const QuantizationOptions& quantization = {}) {
  Model model(graph, place_quantizers(graph, quantization), device);
  initialize_weights(model, 1);
  return model;
}

// The rules of `kind` in a recipe that has all four phases.
inline PhaseRules rules_for(PhaseKind kind, const OptimizerOptions& optimizer = {}) {
  std::vector<Phase> phases(kPhaseKinds.size());
  for (size_t i = 0; i < phases.size(); ++i) {
    phases[i] = {.kind = kPhaseKinds[i], .optimizer = optimizer};
  }
  return rules_of(phases, std::ranges::find(kPhaseKinds, kind) - kPhaseKinds.begin());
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

// A seeded model, and all that it takes to step it.
struct SmallRun {
  SmallRun(const Graph& graph, Group& group, const StepOptions& options = {},
           at::Device device = at::kCPU, std::unique_ptr<Kernels> own_kernels = nullptr)
      : model(seeded_model(graph, device, options.quantization)),
        kernels(own_kernels ? std::move(own_kernels) : make_fused_kernels(device)),
        stepper(model, *kernels, group, with_normalization(options)) {}

  static StepOptions with_normalization(StepOptions options) {
    options.normalization = kNormalization;
    return options;
  }

  // Calibrates on `input` when QAT starts.
  void begin(PhaseKind kind, const StepInput& input) {
    stepper.begin_phase(rules_for(kind));
    if (kind == PhaseKind::kQat) stepper.calibrate(input);
  }

  StepReport step(const StepInput& input, double learning_rate = 0.01) {
    stepper.launch(input, learning_rate);
    return stepper.finish().value_or(StepReport());
  }

  Model model;
  std::unique_ptr<Kernels> kernels;
  Stepper stepper;
};

}  // namespace qat::testing
