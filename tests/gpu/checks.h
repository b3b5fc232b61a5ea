#pragma once

// What the GPU's test programs share. They use no framework, so that they build on a host that has
// only PyTorch.

#include <fmt/format.h>

#include "tests/support/small_run.h"

namespace qat::testing {

inline const at::Device kGpu(at::kCUDA, 0);

// A block of MobileNetV2 for each quantizer and each observer.
inline QuantizationOptions every_method() {
  QuantizationOptions options = {.target = "custom", .weights = {.bits = 4}};
  options.compensate_rounding = true;
  options.reconstruction_steps = 4;
  options.oscillation_dampening = 0.1;
  options.oscillation_freezing = 0.01;
  const auto add_rule = [&](const QuantizerOptions& weights, const QuantizerOptions& activations) {
    options.rules.push_back({.names = {fmt::format("features.{}.*", options.rules.size() + 1)},
                             .weights = weights,
                             .activations = activations});
  };
  for (const char* name : {"lsq", "lsq_plus", "pact", "pact2", "tqt", "dsq", "dorefa"}) {
    add_rule({.quantizer = name}, {.quantizer = name});
  }
  for (const char* name : {"minmax", "mse", "entropy"}) add_rule({}, {.observer = name});
  return options;
}

class Checks {
 public:
  void expect(bool passed, const std::string& what) {
    fmt::print("{:<6} {}\n", passed ? "ok" : "FAILED", what);
    std::fflush(stdout);
    ++(passed ? passed_ : failed_);
  }

  [[nodiscard]] int finish() const {
    fmt::print("{} passed, {} failed\n", passed_, failed_);
    return failed_ == 0 ? 0 : 1;
  }

 private:
  int passed_ = 0;
  int failed_ = 0;
};

}  // namespace qat::testing
