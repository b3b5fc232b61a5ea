#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"

namespace qat {

struct FloatArray {
  std::vector<int64_t> shape;
  std::vector<float> values;
};

// What the values of a file's input are.
enum class InputValues : uint8_t {
  kUnknown,
  kShares,  // From 0 to 1, to judge by the normalization within it.
  kLevels,  // Likewise, from 0 to 255.
  kBytes,   // uint8. Its import takes shares.
};

struct OnnxInput {
  TensorShape image = {0, 0, 0};  // 0 for what the file leaves open.
  InputValues values = InputValues::kUnknown;
};

struct ImportedModel {
  Graph graph;
  std::map<std::string, FloatArray> weights;  // Named and shaped as in a state_dict.
  TensorShape exported = {0, 0, 0};           // As OnnxInput::image.
  bool takes_bytes = false;
};

struct ImportOptions {
  TensorShape image;  // What the graph must fit.
  // Unless it is 0, the graph gets this many outputs. If the file has another number, its
  // classifier is replaced, or one is added to its features. The head's arrays then have the old
  // number of rows, or none, like those of a checkpoint for other classes.
  int64_t classes = 0;
  // If the file has this many outputs, the caller keeps some of their rows, so its end stays as is.
  int64_t listed_classes = 0;
  bool wants_new_head = false;  // Even if the file has the right number of outputs.
  // Whether a normalization within the file goes to the graph's input, or stays a layer.
  bool folds_normalization = true;
};

// Reads a float classifier. Throws InputError, which names the file and all the nodes that a Graph
// cannot express.
ImportedModel import_onnx(const std::filesystem::path& path, const ImportOptions& options);

// For the `bytes` of a file at `path`, beside which any external data lies.
ImportedModel import_onnx(std::string_view bytes, const std::filesystem::path& path,
                          const ImportOptions& options);

// Throws InputError as import_onnx() does for a file that is no model.
std::map<std::string, std::string> onnx_metadata(const std::filesystem::path& path);

// Throws InputError as import_onnx() does for a file that is no model.
OnnxInput describe_onnx_input(const std::filesystem::path& path);

}  // namespace qat
