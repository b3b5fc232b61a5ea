#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace qat {

// One rank's images for a step: all of its accumulated parts, end to end.
struct StepInput {
  at::Tensor images;  // uint8, NHWC.
  at::Tensor labels;
  at::Tensor dropout_keys;
  // Soft targets, or both undefined: a second label for each image, and its share, as a float.
  at::Tensor second_labels;
  at::Tensor second_shares;
};

inline constexpr std::array kStepInputTensors = {
    &StepInput::images, &StepInput::labels, &StepInput::dropout_keys, &StepInput::second_labels,
    &StepInput::second_shares};

// Which of its images a source is to give. The same sweep gives the same batches each time.
struct Sweep {
  int64_t epoch = 0;             // Negative for a sweep that is no training epoch.
  int64_t images_per_epoch = 0;  // Of all ranks together. 0: all that there are.
  int64_t first_position = 0;    // So many of those have been used.
  int64_t max_batches = 0;       // 0: to the end of the epoch.
};

// Where steps and passes get their batches. core/sources has one for each kind of data.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // Abandons the sweep before. Returns the number of batches, which is the same on every rank.
  virtual int64_t start(const Sweep& sweep) = 0;

  // Ready on the device, or nothing after the last. On a GPU every batch is in the same tensors,
  // which a CUDA graph needs, and the work on the batch before the last one must have finished.
  virtual std::optional<StepInput> next() = 0;

  // Why each bad image was skipped, since the last call.
  virtual std::vector<std::string> take_skipped() { return {}; }
};

}  // namespace qat
