#pragma once

// The types that a recipe's values can have. Each function binds one to the field that holds it.

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "core/recipe/document.h"
#include "data/image.h"

namespace qat::schema {

struct Value {
  std::string allowed;                    // Completes "it must be ...".
  std::function<bool(const Node&)> read;  // False if the node is not allowed.
  std::function<std::string()> write;     // As one line of YAML, which `read` takes back exactly.
  // A sentence on the likely cause, for a node that is not allowed. It may be missing or empty.
  std::function<std::string(const Node&)> hint;
};

struct Range {
  double low = 0;
  double high = std::numeric_limits<double>::infinity();
  bool excludes_low = false;
  bool excludes_high = false;
  bool takes_fractions = false;  // As in 1/255.
};

inline constexpr Range kNonNegative = {};
inline constexpr Range kPositive = {.excludes_low = true};
inline constexpr Range kZeroToOne = {.high = 1};
inline constexpr Range kBelowOne = {.high = 1, .excludes_high = true};
inline constexpr Range kPositiveToOne = {.high = 1, .excludes_low = true};

Value boolean(bool& field);
Value integer(int64_t& field, int64_t low, int64_t high);
Value number(double& field, Range range);

// A side, or [height, width].
Value image_extent(ImageSize& field, int64_t high);

// Three numbers, or one for all three.
Value per_channel(std::array<double, 3>& field, Range range);
Value interval(std::array<double, 2>& field, Range range);
Value increasing(std::vector<double>& field, Range range);

// A list that is not empty.
Value numbers(std::vector<double>& field, Range range);

// A list of any texts, or a single one.
Value texts(std::vector<std::string>& field);

// Null leaves these empty.
Value optional_texts(std::vector<std::string>& field);
Value optional_text(std::string& field);

// Both expand environment variables and a leading ~.
Value path(std::filesystem::path& field);
Value optional_path(std::filesystem::path& field);

// One of `names`, in any letter case.
Value one_of(const std::vector<std::string>& names, const std::function<void(size_t)>& choose,
             std::function<std::string()> chosen);
Value one_of(std::string& field, const std::vector<std::string>& names);

// `names` are in the order of the enumerators.
template <class Enum, size_t kCount>
Value one_of(Enum& field, const std::array<std::string_view, kCount>& names) {
  return one_of(
      {names.begin(), names.end()}, [&field](size_t index) { field = static_cast<Enum>(index); },
      [&field, names] { return std::string(names.at(static_cast<size_t>(field))); });
}

}  // namespace qat::schema
