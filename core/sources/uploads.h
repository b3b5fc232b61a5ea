#pragma once

#include <c10/core/Stream.h>

#include <array>
#include <functional>
#include <optional>

#include "core/step/batch_source.h"

namespace qat {

// The last stage of a source that makes its batches on the host. On a GPU it brings them to tensors
// that keep their address, and makes neither side wait. On the CPU it does nothing.
class Uploads {
 public:
  explicit Uploads(at::Device device);

  // A batch travels on a side stream while the step before it runs, and is read until its own step
  // has finished. All batches must have the same shapes. `complete` is given the images as they
  // arrive, on that stream, to fill in those that the host did not make.
  StepInput send(const StepInput& batch,
                 const std::function<void(const at::Tensor& images)>& complete = {});

 private:
  at::Device device_;
  std::optional<c10::Stream> side_stream_;
  std::array<StepInput, 2> landing_;
  size_t turn_ = 0;
  StepInput current_;
};

}  // namespace qat
