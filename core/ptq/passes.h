#pragma once

// Post-training work: what is done to a float model when quantization starts.

#include <functional>
#include <string>

#include "core/dist/group.h"
#include "core/kernels/kernels.h"
#include "core/state/model.h"
#include "core/step/batch_source.h"
#include "core/step/options.h"

namespace qat {

// What a pass is given. Every rank runs it, and must be left with the same model.
struct PassContext {
  const Model& model;
  Kernels& kernels;
  Group& group;
  const StepOptions& options;
  BatchSource& source;
  Sweep sweep = {.max_batches = 1};  // The batches to use.
  bool batch_statistics = false;     // Batch norm will use them in the steps that follow.
  std::function<void(const std::string& line)> say = [](const std::string&) {};
};

// Each is in the file of its name.
namespace passes {

// A few channels of a transformer's LayerNorms, attention and GELUs are far larger than the others,
// which then get few codes. As in SmoothQuant (Xiao et al., 2023), this divides each channel by a
// factor, and multiplies the next layers' weights by it. Where it can, it also moves each channel's
// mean into their biases. The float model computes the same as before.
void smooth_outliers(const PassContext& context);

// TI's weight constraint, for the layers that have one scale for all their weights. Where the
// largest folded weight is above 15 and above 16 medians, it clamps them all to 120/128 of the
// power of two that holds 16 medians.
void clamp_outliers(const PassContext& context);

// Gives every quantizer its first range and grid, from the float model.
void calibrate(const PassContext& context);

// As in GPTQ (Frantar et al., 2023), this rounds a linear layer's weights one input after another,
// and lets the later ones make up for the errors so far, as far as their inputs are alike. It moves
// the float weights onto those codes, where balance_rounding() then finds next to nothing to do.
void compensate_rounding(const PassContext& context);

// Neighbouring inputs are alike, so what a layer feels of its weights' rounding is mostly the sum
// of the errors. As in SQuant (Guo et al., 2022), this rounds the fewest weights the other way that
// bring that sum near zero, in each kernel and then in each output channel. It needs no images.
// It moves the float weights, each by less than a step. Their grids stay valid, since each channel
// keeps its extremes.
void balance_rounding(const PassContext& context);

}  // namespace passes

// Runs those that the options ask for, in order. If a stop signal comes, it throws Stopped on every
// rank, and leaves the model half done.
void run_passes(const PassContext& context);

}  // namespace qat
