#include "core/backends/backend.h"

#include <set>
#include <utility>

#include "core/backends/registry.h"
#include "core/base/seal.h"
#include "core/quant/named.h"

namespace qat {

Simulation Backend::simulate(IntegerModel integers, const Processor& processor) const {
  return {lower(std::move(integers)), std::bind_front(&Backend::arithmetic, this), processor};
}

OutputFiles Backend::files_for(const ModelCard& card, IntegerModel integers) const {
  const LoweredModel model = lower(std::move(integers));
  OutputFiles files = {{model_file(), write(card, model)}};
  const std::vector<std::string> names = side_files();
  for (std::string& bytes : write_side_files(card, model)) {
    files.push_back({names.at(files.size() - 1), std::move(bytes)});
  }
  return files;
}

const Backend& backend_of(std::string_view target) {
  return row_named(kBackends, find_target(target).backend, "backend").get();
}

Placement place_for_backend(const Graph& graph, const QuantizationOptions& options) {
  const Backend& backend = backend_of(options.target);
  Placement placement =
      place_quantizers(graph, options, backend.constrain(graph, target_of(options)));
  backend.require_runnable(graph, placement);
  return placement;
}

std::vector<std::string> deployed_file_names() {
  std::set<std::string> names;
  for (const NamedBackend& row : kBackends) {
    names.insert(row.get().model_file());
    for (const std::string& name : row.get().side_files()) names.insert(name);
  }
  return {names.begin(), names.end()};
}

Libraries runtime_libraries() {
  Libraries all;
  for (const NamedBackend& row : kBackends) all.merge(row.get().libraries());
  return all;
}

std::optional<ModelCard> card_in_deployed_file(std::string_view bytes, const std::string& source) {
  require_unbroken_seal(bytes, source);
  for (const NamedBackend& row : kBackends) {
    const std::optional<Metadata> metadata = row.get().metadata_in(bytes, source);
    if (!metadata) continue;
    // Other tools' models are taken only as ONNX.
    if (!is_own_file(*metadata) && qdq_backend().metadata_in(bytes, source)) return std::nullopt;
    return parse_metadata(*metadata, source).card;
  }
  throw InputError(
      "{}: neither a safetensors file nor an ONNX model, nor one for LiteRT or ExecuTorch. Give "
      "one "
      "of the model files from a run's output folder",
      source);
}

}  // namespace qat
