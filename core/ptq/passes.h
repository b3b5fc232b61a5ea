#pragma once

// Post-training work: what is done to a float model when quantization starts.

#include <functional>
#include <optional>
#include <string>

#include "core/dist/group.h"
#include "core/kernels/kernels.h"
#include "core/state/model.h"
#include "core/step/batch_source.h"
#include "core/step/options.h"
#include "core/step/phase_rules.h"

namespace qat {

// What the passes need to go on after a stop, and end with the same bits.
struct PassMemory {
  int64_t blocks_done = 0;
  // Both are there once a block is done: what the blocks are fitted to, and the result so far.
  std::optional<Model> floats;
  std::optional<Model> fitted;
};

// What a pass is given. Every rank runs it, and must be left with the same model.
struct PassContext {
  const Model& model;
  Kernels& kernels;
  Group& group;
  const StepOptions& options;
  BatchSource& source;
  Sweep sweep = {.max_batches = 1};  // The batches to use.
  bool batch_statistics = false;     // Ranges are to suit live batch norm.
  std::function<void(const std::string& line)> say = [](const std::string&) {};
  // For slow work: the share of it that is done, and perhaps a line for the log.
  std::function<void(const char* work, double share, const std::string& line)> show_progress =
      [](const char*, double, const std::string&) {};
  // For a sweep over the batches, which has taken `seconds` so far.
  std::function<void(const char* work, int64_t done, int64_t total, double seconds)> show_batches =
      [](const char*, int64_t, int64_t, double) {};
  // If there is one, the passes go on from it, and call `remembered` whenever they have changed it.
  PassMemory* memory = nullptr;
  std::function<void()> remembered = [] {};
};

// Each is in the file of its name. Those that return a bool say whether they changed anything.
namespace passes {

// A few channels of a transformer's LayerNorms, attention and GELUs are far larger than the others,
// which then get few codes. As in SmoothQuant (Xiao et al., 2023), this divides each channel by a
// factor, and multiplies the next layers' weights by it. Where it can, it also moves each channel's
// mean into their biases. The float model computes the same as before.
bool smooth_outliers(const PassContext& context);

// Cross-layer equalization (Nagel et al., 2019) moves a factor for each channel from the layers
// that write it to those that read it, through ReLUs, pools and additions. Here the factors are
// those with which rounding, of weights and of activations, adds the least noise to the logits.
bool equalize(const PassContext& context);

// TI's weight constraint, for the layers that have one scale for all their weights. Where the
// largest folded weight is above 15 and above 16 medians, it clamps them all to 120/128 of the
// power of two that holds 16 medians.
bool clamp_outliers(const PassContext& context);

// Gives every quantizer its first range and grid, from the float model.
void calibrate(const PassContext& context);
// Measures the activations' ranges again, and changes no weight's code.
void recalibrate(const PassContext& context);

// Neighbouring inputs are alike, so what a layer feels of its weights' rounding is mostly the sum
// of the errors. As in SQuant (Guo et al., 2022), this rounds the fewest weights the other way that
// bring that sum near zero, in each kernel and then in each output channel. It needs no images.
// It moves the float weights, each by less than a step. Their grids stay valid, since each channel
// keeps its extremes.
void balance_rounding(const PassContext& context);

// From the first block on, brings each one's output near that of `floats`, given what the quantized
// blocks before it really deliver. As the options ask, it compensates each layer's rounding,
// corrects its biases, and reconstructs the block. It needs no labels.
void fit_blocks(const PassContext& context, const Model& floats);
// The most that it takes, over all ranks.
int64_t images_to_fit_on(const Model& model, const QuantizationOptions& options, int ranks);

}  // namespace passes

inline bool chooses_codes(const QuantizationOptions& options) {
  return options.compensate_rounding || options.reconstruction_steps > 0;
}

struct PassOutcome {
  bool rescaled = false;  // An optimizer's moments no longer suit the parameters.
  Pins pins;
};

// Runs those that the options ask for, in order. If a stop signal comes, it throws Stopped on every
// rank, and leaves the model half done.
PassOutcome run_passes(const PassContext& context);

// Its first part, which rounds no weight, and ends with calibration.
void prepare_for_rounding(const PassContext& context);

// Processors of different models may break a near tie differently, so all take rank 0's state.
void agree_on_model(const PassContext& context);

}  // namespace qat
