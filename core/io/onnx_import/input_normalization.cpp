#include "core/io/onnx_import/input_normalization.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <utility>

namespace qat::onnx_import {
namespace {

// A channel as a function of one of the image's.
struct Line {
  int64_t colour = 0;
  double scale = 1;
  double shift = 0;

  bool operator==(const Line&) const = default;
};
using Lines = std::vector<Line>;

bool scales_by_constants(const Layer& layer) {
  return layer.kind == Layer::Kind::kPerChannel && layer.node.norm() == nullptr;
}

// Empty unless the layer only scales, chooses or joins channels.
Lines lines_of(const Layer& layer, const std::map<NodeId, Lines>& earlier) {
  Lines given;
  for (const NodeId input : layer.node.inputs)
    given.insert(given.end(), earlier.at(input).begin(), earlier.at(input).end());
  if (layer.node.is<op::Concat>()) return given;
  Lines lines;
  if (const auto* select = std::get_if<op::ChannelSelect>(&layer.node.op)) {
    for (const int64_t channel : select->selection) lines.push_back(given[channel]);
  } else if (scales_by_constants(layer)) {
    for (size_t at = 0; at < given.size(); ++at) {
      if (layer.weights[at] == 0) return {};
      lines.push_back({given[at].colour, given[at].scale * layer.weights[at],
                       given[at].shift * layer.weights[at] + layer.biases[at]});
    }
  }
  return lines;
}

// For each colour, the first channel that is made of it.
Lines first_of_each(const Lines& lines, int64_t colours) {
  Lines first(colours, lines.front());
  for (const Line& line : lines | std::views::reverse) first[line.colour] = line;
  return first;
}

// As where a grey image is repeated, and each copy gets a mean of its own.
bool copies_differ(const Lines& lines, int64_t colours) {
  const Lines first = first_of_each(lines, colours);
  return std::ranges::any_of(lines, [&](const Line& line) { return line != first[line.colour]; });
}

// The last of the layers of that kind at the model's start that all later ones depend on alone.
std::pair<NodeId, Lines> find_front(const UnfusedModel& model) {
  const std::vector<int> readers = count_readers(model.layers, {model.output});
  const int64_t colours = model.layers[0].shape.channels;
  std::map<NodeId, Lines> lines;
  for (int64_t colour = 0; colour < colours; ++colour) lines[0].push_back({colour});
  NodeId last = 0;
  int64_t reads_to_come = readers[0];
  for (NodeId id = 1; id < model.output; ++id) {
    if (readers[id] == 0) continue;
    const Layer& layer = model.layers[id];
    lines[id] = lines_of(layer, lines);
    if (lines[id].empty()) break;
    reads_to_come -= std::ssize(layer.node.inputs);
    if (reads_to_come == 0 && (scales_by_constants(layer) || !copies_differ(lines[id], colours)))
      last = id;
    reads_to_come += readers[id];
  }
  return {last, lines[last]};
}

}  // namespace

op::Input take_normalization(UnfusedModel& model) {
  std::vector<Layer>& layers = model.layers;
  const int64_t colours = layers[0].shape.channels;
  const auto [last, lines] = find_front(model);
  const Lines taken = first_of_each(lines, colours);
  const bool keeps_last = copies_differ(lines, colours);
  for (size_t at = 0; keeps_last && at < lines.size(); ++at) {
    const Line& first = taken[lines[at].colour];
    const double ratio = lines[at].scale / first.scale;
    layers[last].weights[at] = static_cast<float>(ratio);
    layers[last].biases[at] = static_cast<float>(lines[at].shift - first.shift * ratio);
  }
  for (Layer& layer : layers) {
    for (NodeId& input : layer.node.inputs) {
      if (input <= last - (keeps_last ? 1 : 0) && scales_by_constants(layers[input]))
        input = layers[input].node.input();
    }
  }
  if (std::ranges::all_of(taken, [](const Line& line) { return line == Line{line.colour}; }))
    return {};
  op::Input input;
  for (const Line& line : taken) {
    input.scales.push_back(static_cast<float>(line.scale));
    input.shifts.push_back(static_cast<float>(line.shift));
  }
  return input;
}

InputValues values_for(const op::Input& normalization) {
  if (!normalization.normalizes()) return InputValues::kUnknown;
  // A deviation or a mean of 8 levels is far below any photograph's, and far above 1.
  constexpr double kFewestLevels = 8;
  const double deviation = std::abs(1 / normalization.scales.front());
  const double mean = -normalization.shifts.front() / normalization.scales.front();
  if (std::max(deviation, mean) >= kFewestLevels) return InputValues::kLevels;
  return mean > 0.1 && mean < 1 && deviation <= 1 ? InputValues::kShares : InputValues::kUnknown;
}

}  // namespace qat::onnx_import
