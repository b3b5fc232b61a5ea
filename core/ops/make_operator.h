#pragma once

// Not for the operators' own files: a specialization of implement() must come before its first use.

#include <memory>
#include <type_traits>
#include <variant>

#include "core/ops/operator.h"

namespace qat {

// Null for the input node.
inline std::unique_ptr<Operator> make_operator(const Op& op, const OperatorSetup& setup) {
  return std::visit(
      [&]<class Kind>(const Kind& kind) -> std::unique_ptr<Operator> {
        if constexpr (std::is_same_v<Kind, op::Input>) {
          return nullptr;
        } else {
          return implement(kind, setup);
        }
      },
      op);
}

}  // namespace qat
