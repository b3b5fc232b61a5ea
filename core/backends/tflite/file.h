#pragma once

// A .tflite file in memory. What is wrong with one is thrown as a std::logic_error.

#include <ATen/core/Tensor.h>

#include <string>
#include <string_view>

#include "core/backends/backend.h"
#include "schema_generated.h"

namespace qat::tflite {

using ValueId = int32_t;

// They differ in what they can express, and in how they round.
enum class Runtime : uint8_t { kLiteRt, kMicro, kExecuTorch };

bool is_tflite(std::string_view bytes);
std::string pack(const FileT& file);
FileT unpack(std::string_view bytes);

void add_metadata(FileT& file, const Metadata& metadata);
Metadata metadata_of(const FileT& file);

const SubgraphT& graph_of(const FileT& file);
const ValueT& value_of(const FileT& file, ValueId id);
Code code_of(const FileT& file, const CallT& call);

// Of a value's elements, once 4-bit ones have a byte each.
at::ScalarType scalar_type_of(Type type);
std::vector<int64_t> shape_of(const ValueT& value);
// With the file's signed codes. Nothing for floats and plain integers.
std::optional<Grid> grid_of(const ValueT& value);

bool is_constant(const FileT& file, ValueId id);
at::Tensor constant_of(const FileT& file, ValueId id);
std::vector<int64_t> integers_of(const FileT& file, ValueId id);

template <class Kind>
const Kind& options_of(const CallT& call) {
  if (call.options.type != OptionsUnionTraits<Kind>::enum_value || call.options.value == nullptr) {
    throw std::invalid_argument("an operator lacks its options");
  }
  return *static_cast<const Kind*>(call.options.value);
}

// `window` with the padding that LiteRT calls SAME, whose odd pixel is at the end.
Window padded_same(Window window, const TensorShape& map);

// Those of a convolution or a pool.
Window window_of(const FileT& file, const CallT& call);
// Of any call.
Clamp clamp_of(const CallT& call);
Activation activation_of(Clamp clamp);
Activation gelu_of(const CallT& call);

}  // namespace qat::tflite
