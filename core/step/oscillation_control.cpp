#include "core/step/oscillation_control.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace qat {
namespace {

constexpr double kOnset = 0.25;
constexpr double kFirstThreshold = 0.1;
constexpr double kNoThreshold = 1;
constexpr std::array kArrayNames = {"code", "direction", "frequency", "mean_code"};

}  // namespace

OscillationControl::OscillationControl(const Model& model, const Workspace& workspace,
                                       Kernels& kernels, const QuantizationOptions& options)
    : model_(model),
      view_(workspace.view()),
      kernels_(kernels),
      final_strength_(options.oscillation_dampening),
      final_threshold_(options.oscillation_freezing),
      strength_(model.parameters().new_zeros(1)),
      threshold_(strength_.new_zeros(1)),
      history_(strength_.new_zeros(
          {kArrayNames.size(), final_threshold_ > 0 ? model.parameters().numel() : 0})) {}

void OscillationControl::start() { freeze({}, nullptr); }

void OscillationControl::anneal(double progress) {
  const double since_onset = std::clamp((progress - kOnset) / (1 - kOnset), 0.0, 1.0);
  const double ramp = (1 - std::cos(std::numbers::pi * since_onset)) / 2;
  if (final_strength_ > 0) strength_.fill_(ramp * final_strength_);
  if (final_threshold_ > 0) {
    threshold_.fill_(progress < kOnset ? kNoThreshold
                                       : std::lerp(kFirstThreshold, final_threshold_, ramp));
  }
}

void OscillationControl::dampen(Mode mode, const at::Tensor& loss_scale) {
  if (final_strength_ == 0) return;
  kernels_.dampen_oscillations(view_, mode, strength_.mul(loss_scale).const_data_ptr<float>());
}

void OscillationControl::freeze(Mode mode, const Verdict* verdict) {
  if (final_threshold_ == 0) return;
  const auto array = [&](int index) { return history_[index].data_ptr<float>(); };
  kernels_.freeze_oscillations(
      view_, mode,
      {array(0), array(1), array(2), array(3), threshold_.const_data_ptr<float>(), verdict});
}

NamedTensors OscillationControl::state() const {
  NamedTensors state;
  for (NodeId id = 0; id < model_.graph().size() && final_threshold_ > 0; ++id) {
    const int layer = model_.slot(id).layer;
    if (layer < 0 || !view_.host_layers[layer].oscillates) continue;
    for (int index = 0; index < std::ssize(kArrayNames); ++index) {
      state[std::string("oscillation.") + kArrayNames.at(index) + "." + model_.graph()[id].name] =
          model_.weights_of(history_[index], id);
    }
  }
  return state;
}

}  // namespace qat
