#pragma once

#include "core/graph/graph.h"

namespace qat {

inline bool has_padding(const Window& window) {
  return window.height.padding_before + window.height.padding_after + window.width.padding_before +
             window.width.padding_after >
         0;
}

// Whether the window is a whole map of this size, and no more.
inline bool covers(const Window& window, int64_t height, int64_t width) {
  return window.height.size == height && window.width.size == width && !has_padding(window) &&
         window.height.dilation * window.width.dilation == 1;
}

}  // namespace qat
