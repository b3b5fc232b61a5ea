#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace qat {

// What a model takes of an image. Images stay RGB until they enter it.
enum class Channels : uint8_t { kRgb, kBgr, kGrey };

inline constexpr std::array<std::string_view, 3> kChannelNames = {"rgb", "bgr", "grey"};

constexpr std::string_view name_of(Channels channels) {
  return kChannelNames.at(static_cast<size_t>(channels));
}

constexpr int64_t count_of(Channels channels) { return channels == Channels::kGrey ? 1 : 3; }

}  // namespace qat
