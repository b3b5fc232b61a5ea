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
  // Unless it is 0, the graph gets this many outputs. If the file has another number, its
  // classifier is replaced, or one is added to its features. The head's arrays then have the old
  // number of rows, or none, like those of a checkpoint for other classes.
  int64_t classes = 0;
  // If the file has this many outputs, the caller keeps some of their rows, so its end stays as is.
  int64_t listed_classes = 0;
  bool wants_new_head = false;  // Even if the file has the right number of outputs.
};

// Reads a float classifier. Throws InputError, which names the file and all the nodes that a Graph
// cannot express.
ImportedModel import_onnx(const std::filesystem::path& path, const ImportOptions& options);

// For the `bytes` of a file at `path`, beside which any external data lies.
ImportedModel import_onnx(std::string_view bytes, const std::filesystem::path& path,
                          const ImportOptions& options);

// Throws InputError as import_onnx() does for a file that is no model.
std::map<std::string, std::string> onnx_metadata(const std::filesystem::path& path);

// The height and width that a file fixes its input to, with 0 for one that it leaves open. Nothing,
// if it leaves both open. Throws InputError as import_onnx() does for a file that is no model.
std::optional<std::array<int64_t, 2>> fixed_input_size(const std::filesystem::path& path);

}  // namespace qat
