#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"

namespace qat {

struct FloatArray {
  std::vector<int64_t> shape;
  std::vector<float> values;
};

struct ImportedModel {
  Graph graph;
  std::map<std::string, FloatArray> weights;  // Named and shaped as in a state_dict.
  int64_t exported_size = 0;                  // The height of its images, if the file fixes it.
};

struct ImportOptions {
  int64_t image_size = 0;  // Of the square images that the graph must fit.
  // Unless it is 0, the last layer with weights gets this many outputs. Its arrays keep their size,
  // like those of a checkpoint for other classes.
  int64_t classes = 0;
};

// Reads a float classifier. Throws InputError, which names the file and all the nodes that a Graph
// cannot express.
ImportedModel import_onnx(const std::filesystem::path& path, const ImportOptions& options);

// For the `bytes` of a file at `path`, beside which any external data lies.
ImportedModel import_onnx(std::string_view bytes, const std::filesystem::path& path,
                          const ImportOptions& options);

// The height and width that a file fixes its input to, with 0 for one that it leaves open. Nothing,
// if it leaves both open. Throws InputError as import_onnx() does for a file that is no model.
std::optional<std::array<int64_t, 2>> fixed_input_size(const std::filesystem::path& path);

}  // namespace qat
