#pragma once

// What the usual names of a table's columns stand for.

#include <cstdint>
#include <string_view>

namespace qat {

enum class ColumnKind : uint8_t {
  kUnknown,
  kImage,
  kImageOrLabel,  // Such as `id` or `name`.
  kLabel,
  kLikelyLabel,  // Such as `species`, which is the label unless a column is called that.
  kSplit,
  kIsTraining,
  kIsValidation,
  kNoLabel,  // Such as `width`.
};

// Ignores letter case and punctuation, so that "Image_ID" is "imageid".
ColumnKind column_kind(std::string_view name);

// As "id", "class_idx" or "Label" do, and "count" does not.
bool names_a_number(std::string_view name);

}  // namespace qat
