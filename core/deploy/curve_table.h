#pragma once

#include <optional>

#include "core/deploy/integer_model.h"

namespace qat {

// A smooth activation from bytes to bytes, or for SiLU the sigmoid that gives its gate.
//
// Math libraries differ in their last bits, so a value near a tie could get either of two codes.
// The scale that values are rounded at is therefore widened, by the little that clears all ties.
struct CurveTable {
  at::Tensor steps;  // The result for each of the 256 codes.
  float write_scale = 0;
  bool is_clear_of_ties = false;
};

// Nothing for any other node.
std::optional<CurveTable> curve_table(const IntegerModel& model, NodeId id);

}  // namespace qat
