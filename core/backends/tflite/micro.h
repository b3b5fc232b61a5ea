#pragma once

#include "core/backends/tflite/file.h"

namespace qat::tflite {

// What a file takes of a microcontroller, in bytes.
struct Footprint {
  size_t flash = 0;
  size_t activations = 0;  // The most that are alive at once, with any weights that are unpacked.
};

// Both leave out the file's metadata, which a board has no use for.
Footprint footprint_of(FileT file);
// A C++ header with the file as an array. `pixel_codes` has a row for each channel.
std::string micro_header(FileT file, const at::Tensor& pixel_codes);

}  // namespace qat::tflite
