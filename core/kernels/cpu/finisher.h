#pragma once

#include <vector>

#include "core/kernels/cpu/cpu_kernels.h"
#include "core/kernels/finishing.h"

namespace qat::cpu {

// Carries out a Finishing on the rows of a convolution's output, as its tasks complete them.
class Finisher {
 public:
  // With `of_steps`, the rows arrive as int32 sums of products of steps.
  Finisher(InstructionSet instructions, const Finishing& finishing, int64_t channels,
           bool of_steps);

  void begin(int64_t chunks);
  // One thread at a time works on a chunk.
  void finish(int64_t chunk, float* rows, int64_t count);
  void end() const;

 private:
  void requantize(float* rows, int64_t count) const;
  void add_moments(double* moments, const float* rows, int64_t count) const;

  InstructionSet instructions_;
  Finishing finishing_;
  int64_t channels_;
  bool of_steps_;
  std::vector<double> chunk_moments_;
};

// In place, from int32.
void to_floats(InstructionSet instructions, float* sums, int64_t count, float unit);

}  // namespace qat::cpu
