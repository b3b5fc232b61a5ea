#pragma once

#include <algorithm>

#include "core/graph/op_parts.h"

namespace qat::op {

// Splits and shuffles of channels.
struct ChannelSelect {
  static constexpr OpTraits kTraits = {
      .name = "channel_select", .type = "select", .moves_values = true, .keeps_sign = true};

  std::vector<int64_t> selection;  // The input channel behind each output channel. None repeats.

  void visit_fields(auto& visit) { visit("selection", selection); }

  [[nodiscard]] TensorShape output_shape(InputShapes inputs) const {
    const TensorShape& input = only_input(inputs);
    std::vector<int64_t> sorted = selection;
    std::ranges::sort(sorted);
    require_fit(!sorted.empty() && sorted.front() >= 0 && sorted.back() < input.channels &&
                    std::ranges::adjacent_find(sorted) == sorted.end(),
                "selects impossible channels");
    return {std::ssize(selection), input.height, input.width};
  }
};

}  // namespace qat::op
