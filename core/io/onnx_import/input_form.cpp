#include "core/io/onnx_import/input_form.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace qat::onnx_import {
namespace {

bool counts_colours(int64_t extent) { return extent == 1 || extent == 3; }

bool moves_channels_first(const OnnxFile& file) {
  for (const FileNode& node : file.nodes()) {
    if (node.type == "Conv") break;
    const auto order = node.numbers.find("perm");
    if (order != node.numbers.end() && order->second.values == std::vector<double>{0, 3, 1, 2}) {
      return true;
    }
  }
  return false;
}

bool has_channels_last(const OnnxFile& file, const Shape& shape) {
  if (counts_colours(shape[1]) != counts_colours(shape[3])) return counts_colours(shape[3]);
  return moves_channels_first(file);
}

[[noreturn]] void reject_input(const Shape& shape) {
  std::vector<std::string> extents;
  for (const int64_t extent : shape) extents.push_back(extent > 0 ? std::to_string(extent) : "?");
  throw InputError(
      "takes an input of shape [{}]. Export it for [batch, channels, height, width] or [batch, "
      "height, width, channels], with 3 channels or 1, and none of these above {}",
      fmt::join(extents, ", "), kMaxImageSize);
}

}  // namespace

TensorShape InputForm::filled_in(const TensorShape& wanted) const {
  return {image.channels > 0 ? image.channels : wanted.channels,
          image.height > 0 ? image.height : wanted.height,
          image.width > 0 ? image.width : wanted.width};
}

View InputForm::view_of(NodeId layer, const TensorShape& shape) const {
  View view = nchw_view(layer, batch, shape.channels, size_of(shape));
  if (layout == Layout::kChannelsFirst) return view;
  return layout == Layout::kChannelsLast ? transposed(view, {0, 2, 3, 1})
                                         : reshaped(view, {batch, shape.height, shape.width});
}

InputForm input_form_of(const OnnxFile& file) {
  using enum InputForm::Layout;
  const Shape& shape = file.input_shape();
  // Three of something may as well be the colours of a single image.
  const bool lacks_channels = shape.size() == 3 && shape[0] != 3 && !counts_colours(shape[2]);
  if ((shape.size() != 4 && !lacks_channels) || std::ranges::max(shape) > kMaxImageSize) {
    reject_input(shape);
  }
  const int64_t batch = std::max<int64_t>(shape[0], 1);
  if (lacks_channels) return {kWithoutChannels, batch, {1, shape[1], shape[2]}};
  const InputForm form = has_channels_last(file, shape)
                             ? InputForm{kChannelsLast, batch, {shape[3], shape[1], shape[2]}}
                             : InputForm{kChannelsFirst, batch, {shape[1], shape[2], shape[3]}};
  if (form.image.channels != 0 && !counts_colours(form.image.channels)) reject_input(shape);
  return form;
}

}  // namespace qat::onnx_import
