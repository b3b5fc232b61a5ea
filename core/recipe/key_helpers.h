#pragma once

// What the files that declare keys have in common.

#include <array>

#include "core/recipe/schema.h"

namespace qat::schema {

// Above any real use, and low enough that their products fit in 64 bits.
inline constexpr int64_t kMaxImageSize = 8192;
inline constexpr int64_t kMaxBatchSize = 1'000'000;
inline constexpr int64_t kMaxEpochs = 1'000'000;
inline constexpr int64_t kMaxCount = 1'000'000'000;
inline constexpr int64_t kMaxThreads = 4096;
inline constexpr double kMaxSeconds = 1e9;

template <class... Text>
constexpr auto names(Text... text) {
  return std::array<std::string_view, sizeof...(text)>{text...};
}

inline Key required(Key key) {
  key.required = true;
  return key;
}

inline Key free_on_resume(Key key) {
  key.shapes_result = false;
  return key;
}

inline Key used_if(bool condition, Key key) {
  key.in_use = condition;
  return key;
}

Keys data_keys(DataOptions& data);

inline constexpr const char* kAugmentKey = "data.augment";
Keys augment_keys(Augmentation& augmentation);

// Throws InputError, which names `origin`, unless the training images have a place.
void require_data_paths(const DataOptions& data, const std::string& origin);

}  // namespace qat::schema
