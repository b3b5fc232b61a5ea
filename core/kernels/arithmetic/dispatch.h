#pragma once

#include <type_traits>

namespace qat {

// Calls use(std::true_type) or use(std::false_type), to make a template argument of a flag.
template <class Use>
void with_constant(bool flag, const Use& use) {
  if (flag) {
    use(std::true_type());
  } else {
    use(std::false_type());
  }
}

}  // namespace qat
