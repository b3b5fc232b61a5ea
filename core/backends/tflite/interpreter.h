#pragma once

#include <functional>

#include "core/backends/tflite/file.h"
#include "core/deploy/arithmetic.h"

namespace qat::tflite {

// Runs a file's calls as a runtime would. Its inputs and its output are as arithmetic.h has them.
class Interpreter {
 public:
  using Watch = std::function<void(ValueId, const at::Tensor& steps)>;

  // Throws std::logic_error if it is not a file of ours. It keeps nothing of `file`.
  Interpreter(const FileT& file, Runtime runtime, const Processor& processor);

  at::Tensor operator()(std::span<const at::Tensor> inputs, const Watch& watch = {}) const;

 private:
  struct Step {
    Routine routine;
    std::vector<ValueId> inputs;
    ValueId output = 0;
  };

  std::vector<Step> steps_;
  std::vector<ValueId> inputs_;
  ValueId output_;
  std::vector<size_t> last_reads_;
};

// For each value, the position of the last call that reads it. The output outlasts them all.
std::vector<size_t> last_reads_of(const FileT& file);

}  // namespace qat::tflite
