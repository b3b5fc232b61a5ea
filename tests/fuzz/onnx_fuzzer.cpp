#include <algorithm>
#include <cmath>
#include <string>

#include "core/base/files.h"
#include "core/graph/head.h"
#include "core/io/onnx_import/import.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/onnx_mutator.h"
#include "tests/support/temporary_folder.h"

namespace qat::testing {
namespace {

// It holds the external data that the seeds refer to.
const TemporaryFolder& model_folder() {
  static const TemporaryFolder folder;
  if (!std::filesystem::exists(folder / "data")) {
    write_file_atomically(folder / "data", std::string(4096, '<'));
  }
  return folder;
}

void check_arrays(const ImportedModel& model) {
  for (const auto& [name, array] : model.weights) {
    require(element_count(array.shape) == std::ssize(array.values),
            "an array has the size of its shape");
    require(std::ranges::all_of(array.values, [](float value) { return std::isfinite(value); }),
            "weights are finite");
  }
}

}  // namespace

void fuzz(std::string_view bytes) {
  const int64_t classes = bytes.size() % 2 == 0 ? 0 : 5;
  const ImportedModel model =
      import_onnx(bytes, model_folder() / "model.onnx", {{3, 8, 8}, classes});
  const Graph& graph = model.graph;
  require(classes == 0 || graph.classes() == classes,
          "the head has the classes that were asked for");
  check_arrays(model);
  std::vector<bool> is_read(graph.size());
  size_t arrays = 0;
  for (NodeId id = 1; id < graph.size(); ++id) {
    const Node& node = graph[id];
    for (const NodeId input : node.inputs) is_read[input] = true;
    arrays += graph.parameters(id).size();
    if (!node.has_weights()) continue;
    require(id == head_of(graph) ||
                model.weights.at(node.name + ".weight").shape == graph.weight_shape(id),
            "weights have their layer's shape");
  }
  require(arrays == model.weights.size(), "every array has a name of its own");
  require(std::count(is_read.begin(), is_read.end(), false) == 1, "all layers lead to the output");
}

}  // namespace qat::testing

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chooses the names.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  qat::onnx::Model model;
  if (seed % 4 != 0 && model.ParseFromArray(data, static_cast<int>(size)) &&
      qat::testing::OnnxMutator(seed).mutate(*model.mutable_graph()) &&
      model.SerializeToArray(data, static_cast<int>(capacity))) {
    return model.ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, capacity);
}
// NOLINTEND(readability-identifier-naming)
