#include "core/io/onnx_import/onnx_file.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <utility>

#include "core/io/onnx_import/old_opsets.h"
#include "onnx.pb.h"

namespace qat::onnx_import {
namespace {

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

int64_t opset_of(const onnx::Model& model) {
  for (const onnx::OperatorSet& set : model.opset_import()) {
    if (!is_standard(set.domain())) continue;
    if (set.version() >= 1 && set.version() <= kLastOpset) return set.version();
    throw InputError("uses opset {}, and only 1 to {} can be read. Export it with one of those",
                     set.version(), kLastOpset);
  }
  throw InputError("names no opset, so it is probably cut short. Copy or export it again");
}

[[noreturn]] void reject_other_format(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    throw InputError("is a Git LFS pointer, not the model. Fetch that with `git lfs pull`");
  }
  throw InputError(
      "is not an ONNX model, or is cut short. Copy it again, or make it with torch.onnx.export. "
      "A checkpoint goes in model.weights, beside model.name");
}

[[noreturn]] void reject_tensor(const onnx::Tensor& tensor, std::string_view fault) {
  throw InputError("tensor '{}' {}. Export the model again", printable(tensor.name()), fault);
}

double from_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? HUGE_VAL : std::nan("");
  return (bits >> 15) != 0 ? -size : size;
}

double from_bfloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

template <class Stored>
double widened(Stored value) {
  return static_cast<double>(value);
}

// Calls `use` with the function that decodes one stored value, and the field that lists them.
void with_element_type(const onnx::Tensor& tensor, const auto& use) {
  // A type that the schema does not list reads as none.
  switch (tensor.has_data_type() ? tensor.data_type() : onnx::INT4) {
    case onnx::INT4:
    case onnx::UINT4:
      reject_tensor(tensor, "holds a type that no float model uses");
    case onnx::FLOAT:
      return use(widened<float>, tensor.float_data());
    case onnx::DOUBLE:
      return use(widened<double>, tensor.double_data());
    case onnx::FLOAT16:
      return use(from_half, tensor.int32_data());
    case onnx::BFLOAT16:
      return use(from_bfloat, tensor.int32_data());
    case onnx::BOOL:
    case onnx::UINT8:
      return use(widened<uint8_t>, tensor.int32_data());
    case onnx::INT8:
      return use(widened<int8_t>, tensor.int32_data());
    case onnx::UINT16:
      return use(widened<uint16_t>, tensor.int32_data());
    case onnx::INT16:
      return use(widened<int16_t>, tensor.int32_data());
    case onnx::INT32:
      return use(widened<int32_t>, tensor.int32_data());
    case onnx::INT64:
      return use(widened<int64_t>, tensor.int64_data());
  }
}

std::string entry_of(const onnx::Tensor& tensor, std::string_view key) {
  for (const onnx::Entry& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return {};
}

int64_t byte_count_of(const onnx::Tensor& tensor, std::string_view key, int64_t otherwise) {
  const std::string text = entry_of(tensor, key);
  if (text.empty()) return otherwise;
  int64_t count = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 0) {
    reject_tensor(tensor, fmt::format("has an impossible {}", key));
  }
  return count;
}

std::optional<Array> plain_numbers(const onnx::Attribute& attribute) {
  const auto& floats = attribute.floats();
  if (!attribute.has_type()) return std::nullopt;
  switch (attribute.type()) {
    case onnx::Attribute::INT:
      return Array{{}, {static_cast<double>(attribute.i())}, true};
    case onnx::Attribute::FLOAT:
      return Array{{}, {attribute.f()}};
    case onnx::Attribute::INTS:
      return list_of({attribute.ints().begin(), attribute.ints().end()});
    case onnx::Attribute::FLOATS:
      return Array{{floats.size()}, {floats.begin(), floats.end()}};
    default:
      return std::nullopt;
  }
}

}  // namespace

bool is_float_type(int64_t type) {
  return type == onnx::FLOAT || type == onnx::DOUBLE || type == onnx::FLOAT16 ||
         type == onnx::BFLOAT16;
}

std::string printable(std::string_view name) {
  std::string text(name);
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte == 127; }, '?');
  return text;
}

OnnxFile::OnnxFile(std::string_view bytes, std::filesystem::path folder, Budget& budget)
    : model_(std::make_unique<onnx::Model>()), folder_(std::move(folder)), budget_(budget) {
  if (!model_->ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      model_->graph().output().empty()) {
    reject_other_format(bytes);
  }
  opset_ = opset_of(*model_);
  budget_.earn(std::ssize(bytes));
  const onnx::Graph& graph = model_->graph();
  if (graph.node_size() > kMaxFileNodes) {
    throw InputError("has {} nodes, and the limit is {}. Export it with constant folding",
                     graph.node_size(), kMaxFileNodes);
  }
  for (const onnx::Tensor& tensor : graph.initializer()) initializers_[tensor.name()] = &tensor;
  const auto scores = std::ranges::find_if(graph.output(), [](const onnx::Value& output) {
    return is_float_type(output.type().tensor_type().elem_type());
  });
  output_ = (scores == graph.output().end() ? graph.output(0) : *scores).name();
  find_input();
  std::set<std::string> needed = {output_};
  nodes_ = find_nodes(graph, needed);
}

OnnxFile::~OnnxFile() = default;

std::map<std::string, std::string> OnnxFile::metadata() const {
  std::map<std::string, std::string> entries;
  for (const onnx::Entry& entry : model_->metadata_props()) entries[entry.key()] = entry.value();
  return entries;
}

void OnnxFile::find_input() {
  std::vector<const onnx::Value*> inputs;
  for (const onnx::Value& input : model_->graph().input()) {
    if (!initializers_.contains(input.name())) inputs.push_back(&input);
  }
  if (inputs.size() != 1) {
    throw InputError(
        "has {} inputs, and a classifier takes only the images. Export it with its weights and "
        "one input",
        inputs.size());
  }
  input_ = inputs[0]->name();
  const onnx::Value::TensorType& type = inputs[0]->type().tensor_type();
  for (const onnx::Value::Dimension& dimension : type.shape().dim()) {
    input_shape_.push_back(std::max<int64_t>(dimension.dim_value(), 0));
  }
  if (!type.has_shape()) input_shape_ = {0, 0, 0, 0};
  takes_bytes_ = type.elem_type() == onnx::UINT8;
  if (!takes_bytes_ && !is_float_type(type.elem_type())) {
    throw InputError("takes integers that are not bytes. Export it for floats or uint8");
  }
}

// Protobuf limits how deep they can be nested.
Subgraph OnnxFile::read_subgraph(const onnx::Graph& graph, std::set<std::string>& needed) {
  Subgraph subgraph;
  for (const onnx::Value& input : graph.input()) subgraph.inputs.push_back(input.name());
  for (const onnx::Value& output : graph.output()) subgraph.outputs.push_back(output.name());
  std::set<std::string> own(subgraph.outputs.begin(), subgraph.outputs.end());
  std::vector<FileNode> nodes = find_nodes(graph, own);
  for (const onnx::Tensor& tensor : graph.initializer()) {
    if (own.erase(tensor.name()) == 0) continue;
    subgraph.nodes.push_back({.name = tensor.name(),
                              .type = "Constant",
                              .outputs = {tensor.name()},
                              .numbers = {{"value", decode(tensor)}}});
  }
  std::ranges::move(nodes, std::back_inserter(subgraph.nodes));
  for (const std::string& input : subgraph.inputs) own.erase(input);
  needed.merge(own);
  return subgraph;
}

std::vector<FileNode> OnnxFile::find_nodes(const onnx::Graph& graph,
                                           std::set<std::string>& needed) {
  std::vector<FileNode> nodes;
  const auto& all = graph.node();
  for (auto given = all.rbegin(); given != all.rend(); ++given) {
    FileNode node = {.name = given->name(),
                     .type = given->op_type(),
                     .inputs = {given->input().begin(), given->input().end()}};
    for (const std::string& output : given->output()) {
      node.outputs.push_back(needed.erase(output) > 0 ? output : "");
    }
    if (std::ranges::all_of(node.outputs, &std::string::empty)) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    if (node.name.empty()) node.name = given->output(0);
    if (!is_standard(given->domain())) node.type = given->domain() + "." + node.type;
    for (const onnx::Attribute& attribute : given->attribute()) {
      if (attribute.has_t()) {
        node.numbers[attribute.name()] = decode(attribute.t());
      } else if (attribute.has_g()) {
        node.subgraphs.emplace_back(read_subgraph(attribute.g(), needed)).attribute =
            attribute.name();
      } else if (std::optional<Array> numbers = plain_numbers(attribute)) {
        node.numbers[attribute.name()] = std::move(*numbers);
      } else {
        node.texts[attribute.name()] = attribute.s();
      }
    }
    update_attributes(node, opset_);
    nodes.push_back(std::move(node));
  }
  std::ranges::reverse(nodes);
  return nodes;
}

std::optional<Array> OnnxFile::initializer(const std::string& name) {
  const auto found = initializers_.find(name);
  if (found == initializers_.end()) return std::nullopt;
  return decode(*found->second);
}

Array OnnxFile::decode(const onnx::Tensor& tensor) {
  Array array = {.shape = {tensor.dims().begin(), tensor.dims().end()},
                 .is_integer = !is_float_type(tensor.data_type())};
  int64_t count = 0;
  try {
    count = count_of(array.shape);
  } catch (const Unsupported&) {
    reject_tensor(tensor, fmt::format("has an impossible size, or more than {} axes", kMaxRank));
  }
  with_element_type(tensor, [&]<class Stored>(double (*widen)(Stored), const auto& listed) {
    const int64_t size = count * int64_t{sizeof(Stored)};
    const bool is_external = !tensor.external_data().empty();
    const std::string external = is_external ? read_external(tensor, size) : "";
    const std::string& raw = is_external ? external : tensor.raw_data();
    if (raw.empty() ? listed.size() != count : std::ssize(raw) != size) {
      reject_tensor(tensor, "does not have as many values as its shape says");
    }
    budget_.spend(cost_of(array.shape));
    array.values.resize(count);
    for (int64_t index = 0; index < count; ++index) {
      Stored value = raw.empty() ? static_cast<Stored>(listed[static_cast<int>(index)]) : Stored();
      if (!raw.empty()) std::memcpy(&value, raw.data() + index * sizeof(Stored), sizeof(Stored));
      array.values[index] = widen(value);
    }
  });
  return array;
}

std::string OnnxFile::read_external(const onnx::Tensor& tensor, int64_t size) {
  const std::string text = entry_of(tensor, "location");
  const std::filesystem::path location = std::filesystem::path(text).lexically_normal();
  if (location.empty() || location.is_absolute() || *location.begin() == ".." ||
      text != printable(text)) {
    reject_tensor(tensor, fmt::format("is kept in '{}', which is not within the model's folder",
                                      printable(text)));
  }
  const std::filesystem::path path = folder_ / location;
  std::error_code error;
  const auto file_size = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error) {
    throw InputError("keeps its weights in {}: {}. Copy that file along with the model",
                     path.string(), error.message());
  }
  if (external_files_.insert(path).second) budget_.earn(file_size);
  const int64_t offset = byte_count_of(tensor, "offset", 0);
  if (byte_count_of(tensor, "length", size) != size) {
    reject_tensor(tensor, "does not have as many bytes as its shape says");
  }
  const bool fits = offset <= file_size - size;
  std::string bytes(fits ? size : 0, '\0');
  if (!fits || !std::ifstream(path, std::ios::binary).seekg(offset).read(bytes.data(), size)) {
    throw InputError("keeps its weights in {}, which is {}. Copy that file again", path.string(),
                     fits ? "unreadable" : "cut short");
  }
  return bytes;
}

}  // namespace qat::onnx_import
