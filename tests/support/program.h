#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "core/base/error.h"

namespace qat::testing {

// The whole of a helper program's main().
inline int run_program(int argc, char** argv, void (*run)(const std::vector<std::string>&)) {
  try {
    run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return kExitFailure;
  }
}

}  // namespace qat::testing
