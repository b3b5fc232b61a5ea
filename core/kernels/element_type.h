#pragma once

#include <c10/core/ScalarType.h>

#include "core/kernels/arguments.h"

namespace qat {

constexpr c10::ScalarType scalar_type(ElementType type) {
  if (type == ElementType::kBFloat16) return c10::kBFloat16;
  return type == ElementType::kFloat16 ? c10::kHalf : c10::kFloat;
}

constexpr ElementType element_type(c10::ScalarType type) {
  if (type == c10::kBFloat16) return ElementType::kBFloat16;
  return type == c10::kHalf ? ElementType::kFloat16 : ElementType::kFloat32;
}

constexpr const char* name_of(ElementType type) {
  if (type == ElementType::kBFloat16) return "bf16";
  return type == ElementType::kFloat16 ? "fp16" : "fp32";
}

}  // namespace qat
