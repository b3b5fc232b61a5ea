#include "core/io/onnx_import/import.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/files.h"
#include "core/io/onnx_import/fusion.h"
#include "core/io/onnx_import/names.h"
#include "core/io/onnx_import/new_head.h"

namespace qat {
namespace onnx_import {
namespace {

void make_names_unique(std::vector<Layer>& layers) {
  UniqueNames names;
  // Parameters come first, so that they keep the names of the state_dict.
  for (Layer& layer : layers) {
    Node& node = layer.node;
    if (node.norm) node.norm->name = names.claim(node.norm->name);
    if (node.has_weights()) node.name = names.claim(node.name);
  }
  for (Layer& layer : layers) {
    Node& node = layer.node;
    if (!node.has_weights() && node.op != Op::kInput) node.name = names.claim(node.name);
  }
}

void add_layer(ImportedModel& model, Layer layer) {
  const NodeId id = model.graph.add(layer.node);
  const Node& node = layer.node;
  if (!node.has_weights()) return;
  const auto keep = [&](const std::string& name, std::vector<float>& values, Shape shape) {
    model.weights[name] = {std::move(shape), std::move(values)};
  };
  Shape shape = model.graph.weight_shape(id);
  shape[0] = std::ssize(layer.biases);  // A new head has other rows.
  keep(node.name + ".weight", layer.weights, shape);
  keep((node.norm ? node.norm->name : node.name) + ".bias", layer.biases, {shape[0]});
  if (!node.norm) return;
  if (std::ranges::min(layer.variances) < 0) {
    throw InputError("'{}' has a negative variance. Export the model again", node.norm->name);
  }
  keep(node.norm->name + ".weight", layer.gammas, {node.channels});
  keep(node.norm->name + ".running_mean", layer.means, {node.channels});
  keep(node.norm->name + ".running_var", layer.variances, {node.channels});
}

void check_finite(const ImportedModel& model) {
  for (const auto& [name, array] : model.weights) {
    if (std::ranges::all_of(array.values, [](float value) { return std::isfinite(value); }))
      continue;
    throw InputError("'{}' holds NaN or infinity. Export a model that has not diverged", name);
  }
}

ImportedModel import_model(std::string_view bytes, const std::filesystem::path& folder,
                           const ImportOptions& options) {
  const int64_t image_size = options.image_size;
  Budget budget;
  OnnxFile file(bytes, folder, budget);
  // The shapes within a file hold only for the size that it was exported at.
  const Shape& fixed = file.input_shape();
  const MapSize image = {fixed[2] > 0 ? fixed[2] : image_size,
                         fixed[3] > 0 ? fixed[3] : image_size};
  std::vector<Layer> layers = fuse(interpret(file, image, budget));
  const bool gave_shares =
      remove_squashing(layers) || file.nodes().back().type.ends_with("Softmax");
  if (std::ranges::none_of(layers, &Node::has_weights, &Layer::node)) {
    throw InputError("has no weights to train. Export a whole classifier");
  }
  if (options.classes > 0) set_class_count(layers, options, gave_shares);
  make_names_unique(layers);

  const auto bound = std::ranges::find(layers, true, &Layer::needs_exported_size);
  const MapSize wanted = {image_size, image_size};
  NodeId misfit = bound == layers.end() || image == wanted
                      ? kNoNode
                      : static_cast<NodeId>(bound - layers.begin());
  ImportedModel model = {.exported_size = fixed[2]};
  for (size_t id = 1; id < layers.size(); ++id) add_layer(model, std::move(layers[id]));
  if (misfit == kNoNode) misfit = first_misfit(model.graph, wanted);
  if (misfit != kNoNode) {
    throw InputError(
        "was exported for images of {} x {}, and its layer '{}' does not fit those of {}. Set "
        "data.image_size to match, or export it for that size",
        image.height, image.width, model.graph[misfit].name, image_size);
  }
  check_finite(model);
  return model;
}

void check_file_size(uintmax_t bytes, const std::filesystem::path& path) {
  if (std::cmp_less_equal(bytes, kMaxFileBytes)) return;
  throw InputError("{}: is larger than ONNX's limit of 2 GiB. Export it with external data",
                   path.string());
}

std::string read_model(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(path, error);
  if (!error) check_file_size(bytes, path);
  return read_file(path);
}

// Runs `read`, and names the file in any InputError from it.
auto naming(const std::filesystem::path& path, std::string_view bytes, const auto& read) {
  check_file_size(bytes.size(), path);
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

}  // namespace
}  // namespace onnx_import

ImportedModel import_onnx(std::string_view bytes, const std::filesystem::path& path,
                          const ImportOptions& options) {
  return onnx_import::naming(
      path, bytes, [&] { return onnx_import::import_model(bytes, path.parent_path(), options); });
}

ImportedModel import_onnx(const std::filesystem::path& path, const ImportOptions& options) {
  return import_onnx(onnx_import::read_model(path), path, options);
}

std::map<std::string, std::string> onnx_metadata(const std::filesystem::path& path) {
  const std::string bytes = onnx_import::read_model(path);
  return onnx_import::naming(path, bytes, [&] {
    onnx_import::Budget budget;
    return onnx_import::OnnxFile(bytes, path.parent_path(), budget).metadata();
  });
}

std::optional<std::array<int64_t, 2>> fixed_input_size(const std::filesystem::path& path) {
  const std::string bytes = onnx_import::read_model(path);
  const onnx_import::Shape shape = onnx_import::naming(path, bytes, [&] {
    onnx_import::Budget budget;
    return onnx_import::OnnxFile(bytes, path.parent_path(), budget).input_shape();
  });
  if (shape[2] == 0 && shape[3] == 0) return std::nullopt;
  return std::array{shape[2], shape[3]};
}

}  // namespace qat
