#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/io/onnx_import/array.h"

namespace qat::onnx {
class Graph;
class Model;
class Tensor;
}  // namespace qat::onnx

namespace qat::onnx_import {

struct FileNode;

// The body of a Loop, or a branch of an If. It may also read what is around it.
struct Subgraph {
  std::string attribute;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<FileNode> nodes;  // Its initializers are among them, as Constant nodes.
};

struct FileNode {
  std::string name;  // Or that of its first output, if it has none.
  std::string type;  // With its domain in front, unless that is ONNX's own.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Array> numbers;  // Every attribute that is a number, list or tensor.
  std::map<std::string, std::string> texts;
  std::vector<Subgraph> subgraphs;
};

// A parsed file, which keeps protobuf out of the rest of the importer. Throws InputError.
class OnnxFile {
 public:
  // External data is looked for in `folder`.
  OnnxFile(std::string_view bytes, std::filesystem::path folder, Budget& budget);
  OnnxFile(const OnnxFile&) = delete;
  OnnxFile& operator=(const OnnxFile&) = delete;
  ~OnnxFile();

  [[nodiscard]] const std::string& input() const { return input_; }
  // With 0 for what the file leaves open.
  [[nodiscard]] const Shape& input_shape() const { return input_shape_; }
  [[nodiscard]] bool takes_bytes() const { return takes_bytes_; }
  [[nodiscard]] int64_t opset() const { return opset_; }
  // The first one that holds scores. Any others are auxiliary heads.
  [[nodiscard]] const std::string& output() const { return output_; }
  // Those that the output depends on, in order. Their unused outputs have no name.
  [[nodiscard]] const std::vector<FileNode>& nodes() const { return nodes_; }

  [[nodiscard]] std::map<std::string, std::string> metadata() const;
  // Decodes it anew, so that only one is in memory at full width.
  std::optional<Array> initializer(const std::string& name);

 private:
  void find_input();
  // Those that the `needed` names depend on. That is left with the names that they take from
  // outside.
  std::vector<FileNode> find_nodes(const onnx::Graph& graph, std::set<std::string>& needed);
  Subgraph read_subgraph(const onnx::Graph& graph, std::set<std::string>& needed);
  Array decode(const onnx::Tensor& tensor);
  std::string read_external(const onnx::Tensor& tensor, int64_t size);

  std::unique_ptr<onnx::Model> model_;
  std::filesystem::path folder_;
  Budget& budget_;
  std::set<std::filesystem::path> external_files_;
  std::map<std::string, const onnx::Tensor*> initializers_;
  std::string input_;
  Shape input_shape_;
  bool takes_bytes_ = false;
  int64_t opset_ = 0;
  std::string output_;
  std::vector<FileNode> nodes_;
};

// For the number of an ONNX data type.
bool is_float_type(int64_t type);

// A name from the file, without the bytes that would upset a terminal.
std::string printable(std::string_view name);

}  // namespace qat::onnx_import
