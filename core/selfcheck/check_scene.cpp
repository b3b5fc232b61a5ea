#include "core/selfcheck/check_scene.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>

#include <array>
#include <utility>

#include "core/kernels/reference/memory.h"

namespace qat {
namespace {

constexpr double kEps = 1.0 / 1024;
constexpr NodeId kCheckedNode = 2;

// Rows of 27 and 9 weights, one of `channels`, a residual, and a layer without batch norm.
Model make_model(int64_t channels, c10::Device device, const QuantizationOptions& quantization) {
  Graph graph;
  const Window window = square_window(3, 1, 1);
  graph.add({"dense", {0}, op::Conv{{channels, BatchNorm{"dense_norm", kEps}}, window}});
  graph.add({"depthwise",
             {1, 1},
             op::Conv{{channels, BatchNorm{"depthwise_norm", kEps, 0.25}}, window, channels}});
  graph.add({"pool", {2}, op::GlobalAveragePool()});
  graph.add({"head", {3}, op::Linear{{5}}});
  Placement placement = place_quantizers(graph, quantization);
  return {std::move(graph), std::move(placement), device};
}

}  // namespace

std::vector<QuantizationOptions> checked_quantizations() {
  const QuantizerOptions affine = {.bits = 4, .symmetric = false, .per_channel = false};
  return {{},
          {.target = "tidl", .weights = {.bits = 4, .quantizer = "tqt"}},
          {.target = "academic",
           .rules = {{.weights = overlaid(affine, {.quantizer = "pact"})},
                     {.names = {"depthwise"}, .weights = {.bits = 4, .quantizer = "dsq"}}}},
          {.rules = {{.names = {"dense"}, .weights = {.bits = 3, .quantizer = "dorefa"}},
                     {.names = {"depthwise"}, .weights = {.bits = 4}, .start_step = 1}}}};
}

CheckScene::CheckScene(CheckSize size, ElementType type, c10::Device device,
                       const QuantizationOptions& quantization)
    : size_(size),
      generator_(at::detail::createCPUGenerator(size.rows * 4096 + size.channels)),
      model_(make_model(size.channels, device, quantization)),
      workspace_(model_, type, {}, Workspace::Use::kTraining) {
  const int64_t first_weight = model_.first_weight();
  tensors_ = {{"weights", model_.parameters().slice(0, first_weight)},
              {"weight gradients", workspace_.gradients().slice(0, first_weight)},
              {"staged weights", workspace_.staged_weights()}};
  for (const char* name : {"weights", "weight gradients"}) {
    const at::Tensor& tensor = tensors_.at(name);
    tensor.copy_(at::empty(tensor.sizes(), at::kFloat).normal_(0, 0.25, generator_));
  }
  randomize_channels();
  randomize_quantizers();
}

at::Tensor CheckScene::multiples(at::IntArrayRef shape, int64_t low, int64_t high,
                                 double step) const {
  return at::empty(shape, at::kFloat).random_(low, high + 1, generator_).mul_(step);
}

void CheckScene::randomize_channels() {
  using Arrays = ChannelArrays;
  constexpr auto kArrays = std::to_array<std::pair<const char*, float* Arrays::*>>({
      {"gamma", &Arrays::gamma},
      {"beta", &Arrays::beta},
      {"running mean", &Arrays::running_mean},
      {"running variance", &Arrays::running_variance},
      {"weight clip", &Arrays::weight_clip},
      {"stretch gradient", &Arrays::stretch_gradient},
      {"gamma gradient", &Arrays::gamma_gradient},
      {"beta gradient", &Arrays::beta_gradient},
      {"batch mean", &Arrays::batch_mean},
      {"batch variance", &Arrays::batch_variance},
      {"gain", &Arrays::gain},
      {"shift", &Arrays::shift},
      {"unfold", &Arrays::unfold},
      {"coded", &Arrays::coded},
      {"mean", &Arrays::mean},
      {"inverse deviation", &Arrays::inverse_deviation},
      {"gradient sum", &Arrays::gradient_sum},
      {"gradient moment", &Arrays::gradient_moment},
  });
  const reference::Memory memory(model_.device());
  const int64_t count = model_.channel_count();
  for (const auto& [name, member] : kArrays) {
    tensors_[name] =
        memory.view(view().channels.*member, {count}).copy_(multiples({count}, -16, 16, 1.0 / 8));
  }
  // The offset keeps every value off the ties and edges of the grids.
  tensors_["shift"].add_(1.0 / 4096);
  tensors_["running variance"].abs_().add_(0.5).square_().sub_(kEps);
  tensors_["weight clip"].abs_().add_(0.5);
  const at::Tensor grids = tensors_["weight grids"] = model_.weight_grids();
  const at::Tensor steps = grids.select(1, 3).sub(grids.select(1, 2)).clamp_min(1);
  grids.select(1, 0).copy_(multiples({count}, 4, 20, 1.0 / 4)).div_(steps);
  for (NodeId id = 0; id < model_.graph().size(); ++id) {
    const std::optional<QuantizerSpec>& spec = model_.placement()[id].weights;
    if (spec && !spec->scheme.symmetric) model_.channels_of(grids, id).select(1, 1).fill_(5);
  }
  // Gamma is zero in some channels as it is. Others are tiny, and some biases are huge.
  tensors_["gamma"].slice(0, 1, count, 7).mul_(0x1p-60);
  tensors_["beta"].slice(0, 2, count, 5).mul_(0x1p20);
}

void CheckScene::randomize_quantizers() {
  const at::Tensor& grids = model_.grids();
  const int64_t count = grids.size(0);
  // Odd multiples of 1/64, so that no sum of codes lies on a tie of another grid.
  grids.select(1, 0).copy_(
      at::tensor({3.0F, 5.0F, 7.0F, 3.0F, 1.0F, 3.0F}).div_(64).slice(0, 0, count));
  grids.select(1, 1).copy_(multiples({count}, 0, 255, 1));
  tensors_["grids"] = grids;
  tensors_["ranges"] = model_.ranges().copy_(multiples({count, 2}, 1, 64, 1.0 / 8));
  tensors_["observed"] = workspace_.tally().observed.copy_(multiples({count, 2}, 0, 8, 1.0 / 8));
}

at::Tensor CheckScene::keep(const std::string& name, const at::Tensor& values) {
  return tensors_[name] = values.to(model_.device());
}

at::Tensor CheckScene::exact_elements(const std::string& name, at::IntArrayRef shape) {
  return keep(name, multiples(shape, -64, 64, 1.0 / 16).to(scalar_type(view().type)));
}

at::Tensor CheckScene::normal_floats(const std::string& name, at::IntArrayRef shape) {
  return keep(name, at::empty(shape, at::kFloat).normal_(0, 1, generator_));
}

Epilogue CheckScene::make_epilogue(bool quantize, bool residual, Activation activation) {
  const NodePlacement& placed = model_.placement()[kCheckedNode];
  const auto grid = [&](int index) { return quantize ? view().grids + index : nullptr; };
  const std::array<int64_t, 2> shape = {size_.rows, size_.channels};
  Epilogue epilogue = {
      .type = view().type,
      .rows = size_.rows,
      .channels = size_.channels,
      .first_channel = static_cast<int32_t>(model_.slot(kCheckedNode).first_channel),
      .arrays = view().channels,
      .convolution = exact_elements("convolution", shape).data_ptr(),
      .input_grid = grid(0),
      .activation = activation,
      .leak = 0.125F,
      .output = {grid(placed.output), view().observed + placed.output}};
  if (residual) {
    epilogue.residual = exact_elements("residual", shape).data_ptr();
    epilogue.residual_grid = grid(1);
  }
  if (residual || is_curved(activation)) {
    epilogue.inner = {grid(placed.inner), view().observed + placed.inner};
  }
  // Curves are rounded, and would otherwise take some codes exactly to the ties of the next grid.
  if (is_curved(activation)) model_.grids()[placed.output][0].fill_(0.0437);
  if (is_gelu(activation)) {
    model_.output_scales().copy_(multiples({model_.channel_count()}, 2, 12, 1.0 / 8));
  }
  return epilogue;
}

}  // namespace qat
