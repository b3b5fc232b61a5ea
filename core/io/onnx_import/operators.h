#pragma once

// The importer's table. Each of these is in the file of its name.

#include "core/io/onnx_import/call.h"

namespace qat::onnx_import {

Operators arithmetic_operators();
Operators constant_operators();
Operators layer_norm_operators();
Operators layout_operators();
Operators prelu_operators();
Operators response_norm_operators();
Operators window_operators();

inline const Operators& all_operators() {
  static const Operators operators = [] {
    Operators all;
    for (const auto group :
         {arithmetic_operators, constant_operators, layer_norm_operators, layout_operators,
          prelu_operators, response_norm_operators, window_operators}) {
      all.merge(group());
    }
    return all;
  }();
  return operators;
}

}  // namespace qat::onnx_import
