#pragma once

// What a recipe says about quantization.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/quant/target.h"

namespace qat {

// What is not set stays as it was.
struct QuantizerOptions {
  std::optional<int64_t> bits;
  std::optional<bool> symmetric;
  std::optional<bool> per_channel;
  std::optional<bool> power_of_two;
  std::optional<std::string> quantizer;
  std::optional<std::string> observer;

  bool operator==(const QuantizerOptions&) const = default;
};

// It matches the layers that have any of its types and any of its names. An empty list matches all.
struct Rule {
  std::vector<std::string> types;
  std::vector<std::string> names;  // Shell patterns.
  QuantizerOptions weights;
  QuantizerOptions activations;  // What the layer computes.
  QuantizerOptions inputs;       // What it reads.
  bool exclude = false;
  int64_t start_step = 0;
  std::string origin;  // For messages.
};

// The program chooses the width of each layer's weights to meet it. At most one is set.
struct Budget {
  std::optional<double> size_mb;
  std::optional<double> top1_drop;

  [[nodiscard]] bool is_set() const { return size_mb || top1_drop; }
};

struct QuantizationOptions {
  std::string target = "onnxruntime";
  Target custom = find_target(kCustomTarget);
  std::optional<std::string> quantizer;
  QuantizerOptions weights;
  QuantizerOptions activations;
  std::vector<Rule> rules;
  bool full_range_weights = false;
  bool attention = false;

  int64_t calibration_images = 1024;
  double range_momentum = 0.01;
  double range_lr = 1e-3;
  double percentile = 99.99;

  bool smooth_outliers = true;
  bool equalize = true;
  bool clamp_outliers = false;
  bool compensate_rounding = false;
  bool balance_rounding = true;
  bool correct_biases = true;
  int64_t reconstruction_steps = 0;  // For each block.
  Budget budget;
  double oscillation_dampening = 0;
  double oscillation_freezing = 0;
};

// Two such codes fit a byte.
inline constexpr int kPackedBits = 4;

inline const Target& target_of(const QuantizationOptions& options) {
  return options.target == kCustomTarget ? options.custom : find_target(options.target);
}

}  // namespace qat
