#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "core/base/files.h"
#include "core/state/named_tensors.h"

namespace qat {

using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  NamedTensors tensors;
  Metadata metadata;
};

// Tensors may have any strides and be on any device.
std::string to_safetensors(const TensorFile& file);
// The same bytes, with no more than one tensor copied at a time.
void write_safetensors(const TensorFile& file, const ByteSink& sink);

// Gives contiguous tensors on the CPU. Throws InputError, which names `source`.
TensorFile parse_safetensors(std::string_view bytes, const std::string& source);

// Whether `bytes` start as a safetensors file does, damaged or not.
bool looks_like_safetensors(std::string_view bytes);

// A checksum of the names, types, shapes and values.
std::string digest_of(const NamedTensors& tensors);

// With a checksum of all the rest in its metadata, which every reader of ours then checks.
TensorFile with_checksum(TensorFile file);

}  // namespace qat
