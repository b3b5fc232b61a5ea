#pragma once

// A checksum within a file of any format, over all of its bytes.

#include <string>
#include <string_view>

#include "core/base/error.h"

namespace qat {

// The entry of a model file's metadata that holds its checksum.
inline constexpr const char* kChecksumKey = "qat_train.checksum";
// The one that says what the file is. A checkpoint must have a checksum.
inline constexpr const char* kKindKey = "qat_train.kind";
inline constexpr const char* kCheckpointKind = "checkpoint";

// Stands for the checksum while the file is put together.
std::string blank_seal();

// `bytes` must hold the blank.
std::string sealed(std::string bytes);

// Throws InputError, which names `source`, if the bytes hold a seal and have changed since.
void require_unbroken_seal(std::string_view bytes, const std::string& source);

// A file that `may_be_edited` also opens without a checksum.
InputError checksum_mismatch(const std::string& source, bool may_be_edited = true);

}  // namespace qat
