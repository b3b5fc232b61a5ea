#pragma once

#include "core/io/onnx_import/onnx_file.h"
#include "core/io/onnx_import/view.h"

namespace qat::onnx_import {

// How a file takes its images.
struct InputForm {
  enum class Layout : uint8_t { kChannelsFirst, kChannelsLast, kWithoutChannels };

  Layout layout = Layout::kChannelsFirst;
  int64_t batch = 1;              // One image stands for any number, since no node mixes images.
  TensorShape image = {0, 0, 0};  // 0 for what the file leaves open.

  // `image`, with what is open taken from `wanted`.
  [[nodiscard]] TensorShape filled_in(const TensorShape& wanted) const;
  // The file's input, if `layer` gives images of that `shape`.
  [[nodiscard]] View view_of(NodeId layer, const TensorShape& shape) const;
};

// Throws InputError if the input is no batch of colour or grey images.
InputForm input_form_of(const OnnxFile& file);

}  // namespace qat::onnx_import
