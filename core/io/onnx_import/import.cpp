#include "core/io/onnx_import/import.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "core/base/files.h"
#include "core/io/onnx_import/fusion.h"
#include "core/io/onnx_import/names.h"
#include "core/io/onnx_import/new_head.h"

namespace qat {
namespace onnx_import {
namespace {

bool has_parameters(const Layer& layer) {
  return layer.node.has_weights() || !layer.plain_parameters.empty();
}

void make_names_unique(std::span<Layer> layers) {
  UniqueNames names;
  // Parameters come first, so that they keep the names of the state_dict.
  for (Layer& layer : layers) {
    Node& node = layer.node;
    if (Weights* weights = node.weights(); weights != nullptr && weights->norm) {
      weights->norm->name = names.claim(weights->norm->name);
    }
    if (has_parameters(layer)) node.name = names.claim(node.name);
  }
  for (Layer& layer : layers) {
    if (!has_parameters(layer)) layer.node.name = names.claim(layer.node.name);
  }
}

void add_layer(ImportedModel& model, Layer layer) {
  const NodeId id = model.graph.add(layer.node);
  if (std::ranges::any_of(layer.variances, [](float variance) { return variance < 0; }) &&
      layer.node.norm() != nullptr) {
    throw InputError("'{}' has a negative variance. Export the model again",
                     layer.node.norm()->name);
  }
  const auto rows = std::ssize(layer.biases);  // A new head has other rows than its node.
  const std::array by_role = {&layer.weights, &layer.gammas, &layer.biases, &layer.means,
                              &layer.variances};
  auto plain = layer.plain_parameters.begin();
  for (const Parameter& parameter : model.graph.parameters(id)) {
    FloatArray& array = model.weights[parameter.name] = {parameter.shape};
    if (parameter.role == Parameter::Role::kPlain) {
      array.values = std::move(*plain++);
      continue;
    }
    array.shape[0] = rows;
    array.values = std::move(*by_role.at(static_cast<size_t>(parameter.role)));
  }
}

// Throws InputError if the layers, made for images of size `exported`, do not fit those of `side`.
ImportedModel assemble(std::vector<Layer> layers, MapSize exported, int64_t side) {
  const auto misfit = [&](const std::string& name) {
    return InputError(
        "was exported for images of {} x {}, and its layer '{}' does not fit those of {}. Set "
        "data.image_size to match, or export it for that size",
        exported.height, exported.width, name, side);
  };
  const auto bound = std::ranges::find(layers, true, &Layer::needs_exported_size);
  if (bound != layers.end() && exported != MapSize{side, side}) throw misfit(bound->node.name);
  ImportedModel model = {Graph(side)};
  for (Layer& layer : std::span(layers).subspan(1)) {
    const std::string name = layer.node.name;
    try {
      add_layer(model, std::move(layer));
    } catch (const Misfit&) {
      throw misfit(name);
    }
  }
  const Graph& graph = model.graph;
  if (graph.shape(graph.output()).pixels() > 1) throw misfit(graph[graph.output()].name);
  return model;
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
  make_names_unique(std::span(layers).subspan(1));

  ImportedModel model = assemble(std::move(layers), image, image_size);
  model.exported_size = fixed[2];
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
