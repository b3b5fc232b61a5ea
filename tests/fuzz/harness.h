#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "core/base/error.h"

namespace qat::testing {

// Each harness defines this. It may refuse `bytes` with an InputError; all else is a finding.
void fuzz(std::string_view bytes);

inline void require(bool holds, std::string_view claim) {
  if (holds) return;
  fmt::print(stderr, "this does not hold: {}\n", claim);
  std::abort();
}

}  // namespace qat::testing

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    qat::testing::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const qat::InputError& error) {
    qat::testing::require(*error.what() != '\0', "a refusal has a message");
  }
  return 0;
}
