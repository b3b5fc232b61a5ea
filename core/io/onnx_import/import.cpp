#include "core/io/onnx_import/import.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "core/base/files.h"
#include "core/base/seal.h"
#include "core/io/onnx_import/fusion.h"
#include "core/io/onnx_import/input_form.h"
#include "core/io/onnx_import/input_normalization.h"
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

// Throws InputError if the layers, made for images of size `exported`, do not fit the graph's.
ImportedModel assemble(std::vector<Layer> layers, MapSize exported, Graph empty) {
  const MapSize size = size_of(empty.shape(0));
  const auto misfit = [&](const std::string& name) {
    return InputError(
        "was exported for images of {} x {}, and its layer '{}' does not fit those of {} x {}. Set "
        "data.image_size to match, or export it for that size",
        exported.height, exported.width, name, size.height, size.width);
  };
  const auto bound = std::ranges::find(layers, true, &Layer::needs_exported_size);
  if (bound != layers.end() && exported != size) throw misfit(bound->node.name);
  ImportedModel model = {std::move(empty)};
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
  const auto check = [](const std::string& name, const std::vector<float>& values) {
    if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
    throw InputError("'{}' holds NaN or infinity. Export a model that has not diverged", name);
  };
  check(model.graph[0].name, model.graph.input().scales);
  check(model.graph[0].name, model.graph.input().shifts);
  for (const auto& [name, array] : model.weights) check(name, array.values);
}

OnnxInput describe_input(std::string_view bytes, const std::filesystem::path& folder) {
  constexpr TensorShape kUsualImage = {3, 224, 224};
  Budget budget;
  OnnxFile file(bytes, folder, budget);
  const InputForm form = input_form_of(file);
  if (file.takes_bytes()) return {form.image, InputValues::kBytes};
  std::optional<UnfusedModel> front = interpret_front(file, form.filled_in(kUsualImage), budget);
  return {form.image, front ? values_for(take_normalization(*front)) : InputValues::kUnknown};
}

ImportedModel import_model(std::string_view bytes, const std::filesystem::path& folder,
                           const ImportOptions& options) {
  Budget budget;
  OnnxFile file(bytes, folder, budget);
  // The shapes within a file hold only for the size that it was exported at.
  const InputForm form = input_form_of(file);
  const TensorShape image = form.filled_in(options.image);
  if (image.channels != options.image.channels) {
    throw InputError("takes {} images. Set data.channels: {}",
                     image.channels == 1 ? "grey" : "colour",
                     image.channels == 1 ? "grey" : "rgb or bgr");
  }
  UnfusedModel unfused = interpret(file, image, budget);
  const op::Input input = options.folds_normalization ? take_normalization(unfused) : op::Input();
  const bool had_softmax = unfused.gave_shares;
  std::vector<Layer> layers = fuse(std::move(unfused));
  const bool gave_shares = remove_squashing(layers) || had_softmax;
  if (std::ranges::none_of(layers, &Node::has_weights, &Layer::node)) {
    throw InputError("has no weights to train. Export a whole classifier");
  }
  if (options.classes > 0) set_class_count(layers, options, gave_shares);
  make_names_unique(std::span(layers).subspan(1));

  ImportedModel model = assemble(std::move(layers), size_of(image), Graph(options.image, input));
  model.exported = form.image;
  model.takes_bytes = file.takes_bytes();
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
  require_unbroken_seal(bytes, path.string());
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

OnnxInput describe_onnx_input(const std::filesystem::path& path) {
  const std::string bytes = onnx_import::read_model(path);
  return onnx_import::naming(
      path, bytes, [&] { return onnx_import::describe_input(bytes, path.parent_path()); });
}

}  // namespace qat
