// What tells the models of one family apart.
#pragma once

#include <array>
#include <cstdint>

namespace qat {

enum class ResidualBlock : uint8_t { kBasic, kBottleneck };

struct ResNetLayout {
  ResidualBlock block;
  std::array<int, 4> depths;
  int64_t groups = 1;  // ResNeXt's cardinality.
  int64_t group_width = 64;
};

// What a transformer's head reads beside the class token.
enum class SecondFeature : uint8_t { kNothing, kDistillationToken, kMeanOfPatches };

struct VitLayout {
  int64_t channels;
  int64_t heads;
  int64_t depth;
  int64_t patch = 16;
  SecondFeature second = SecondFeature::kNothing;
  bool scales_layers = false;

  bool operator==(const VitLayout&) const = default;
};

struct ConvNextLayout {
  std::array<int64_t, 4> channels;
  std::array<int64_t, 4> depths;
  bool convolves_pixels = false;  // Its blocks have 1x1 convolutions in place of linear layers.

  bool operator==(const ConvNextLayout&) const = default;
};

}  // namespace qat
