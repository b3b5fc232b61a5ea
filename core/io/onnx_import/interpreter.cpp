#include "core/io/onnx_import/interpreter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <ranges>
#include <set>

#include "core/io/onnx_import/attention.h"
#include "core/io/onnx_import/input_form.h"
#include "core/io/onnx_import/old_opsets.h"
#include "core/io/onnx_import/operators.h"

namespace qat::onnx_import {
namespace {

// Their output has the shape of a map that they read, so what follows them can be checked even
// when they fail.
bool keeps_shape(std::string_view type) {
  static const std::set<std::string_view> types = {"Abs",
                                                   "Add",
                                                   "BatchNormalization",
                                                   "Celu",
                                                   "Div",
                                                   "Elu",
                                                   "Exp",
                                                   "GroupNormalization",
                                                   "InstanceNormalization",
                                                   "LRN",
                                                   "LayerNormalization",
                                                   "Log",
                                                   "LogSoftmax",
                                                   "Max",
                                                   "Min",
                                                   "Mish",
                                                   "Mul",
                                                   "PRelu",
                                                   "Selu",
                                                   "Softmax",
                                                   "Softplus",
                                                   "Softsign",
                                                   "Sub"};
  return types.contains(type);
}

bool is_unknown(const Value* value) {
  return value != nullptr && std::holds_alternative<Unknown>(*value);
}

// The softmax that the output comes from, if only nodes that move its values follow, and any
// logarithm of it.
std::set<const FileNode*> last_softmax(const OnnxFile& file) {
  static const std::set<std::string_view> movers = {"Cast",    "Dropout", "Flatten",   "Identity",
                                                    "Reshape", "Squeeze", "Transpose", "Unsqueeze"};
  std::set<const FileNode*> found;
  std::string_view wanted = file.output();
  for (const FileNode& node : file.nodes() | std::views::reverse) {
    if (std::ranges::count(node.outputs, wanted) == 0 || node.inputs.empty()) continue;
    wanted = node.inputs.front();
    if (movers.contains(node.type)) continue;
    found.insert(&node);
    if (node.type == "Softmax" || node.type == "LogSoftmax") return found;
    if (node.type != "Log") break;
  }
  return {};
}

// Training needs the logits, and the most likely class is the same.
Value without_softmax(const Call& call) {
  if (const auto* view = std::get_if<View>(&call.input(0))) {
    const Shape& shape = view->channels.shape;
    const bool is_row = std::ranges::count(shape, 1) + 1 >= std::ssize(shape);
    require(
        is_row && (shape.size() == 1 || position_in(shape.size(), call.integer("axis", -1)) > 0),
        "is not over all of an image's classes");
  }
  return call.input(0);
}

// `names` has the nodes with each kind of fault. These cases have one remedy for all of theirs.
void reject_known_cases(const std::map<std::string, std::vector<std::string>>& names) {
  const auto regrouping = names.find("Reshape that regroups pixels or images");
  if (regrouping != names.end() && names.contains("Softmax")) {
    throw InputError(
        "regroups its tokens for attention, at {}. Windows, as Swin has them, are not supported. "
        "With nn.MultiheadAttention, export it for a batch of 1 or a dynamic one",
        regrouping->second.front());
  }
  const auto means = names.find("ReduceMean that reduces channels or images, not pixels");
  if (means != names.end() && names.contains("Pow that is no part of a known activation")) {
    throw InputError("spells out a LayerNorm, at {}. Export it with opset_version=17",
                     means->second.front());
  }
  if (names.contains("Attention")) {
    throw InputError("has ONNX's fused Attention, at {}. Export it with opset_version=20",
                     names.at("Attention").front());
  }
}

class Interpreter {
 public:
  Interpreter(OnnxFile& file, const TensorShape& image, Budget& budget)
      : file_(file), budget_(budget), layers_(image, budget), left_out_(last_softmax(file)) {
    layers_.set_origin(input_);
    const NodeId images = file.takes_bytes() ? layers_.scale_and_shift(0, {UINT8_MAX}, {0}) : 0;
    values_[file.input()] = input_form_of(file).view_of(images, image);
  }

  std::optional<UnfusedModel> run_front() {
    for (const FileNode& node : file_.nodes()) {
      run(node);
      if (!faults_.empty()) break;
      if (node.type != "Conv" && node.type != "Gemm" && node.type != "MatMul") continue;
      const auto* view = std::get_if<View>(&values_[node.outputs.front()]);
      if (view != nullptr) return UnfusedModel{layers_.release(), view->layer};
    }
    return std::nullopt;
  }

  UnfusedModel run() {
    for (const FileNode& node : file_.nodes()) run(node);
    const NodeId output = faults_.empty() ? logits() : 0;
    reached_.push_back(output);
    UnfusedModel model = {layers_.release(), output, !left_out_.empty()};
    const std::vector<int> readers = count_readers(model.layers, reached_);
    for (size_t id = 0; id < readers.size(); ++id) {
      const Layer& layer = model.layers[id];
      if (readers[id] == 0 || layer.kind != Layer::Kind::kForeign) continue;
      faults_.emplace(layer.origin, "is no part of a known activation");
    }
    if (!faults_.empty()) reject();
    return model;
  }

 private:
  void run(const FileNode& node) {
    std::deque<Value> initializers;
    Call call = {.node = node,
                 .layers = layers_,
                 .budget = budget_,
                 .run = std::bind_front(&Interpreter::run_subgraph, this)};
    for (const std::string& name : node.inputs) {
      call.inputs.push_back(name.empty() ? nullptr : &find(name, initializers));
    }
    layers_.set_origin(node);
    std::map<std::string, Value> results;
    for (; call.output < node.outputs.size(); ++call.output) {
      const std::string& name = node.outputs[call.output];
      if (!name.empty()) results[name] = evaluate(call);
    }
    for (auto& [name, value] : results) values_[name] = std::move(value);
  }

  // No name is used twice in a file, so a subgraph's can lie among the others.
  std::vector<Value> run_subgraph(const Subgraph& subgraph, std::vector<Value> inputs) {
    constexpr int64_t kCostOfANode = 64;
    budget_.spend(kCostOfANode * (1 + std::ssize(subgraph.nodes) + std::ssize(inputs)));
    for (size_t index = 0; index < inputs.size(); ++index)
      values_[subgraph.inputs[index]] = std::move(inputs[index]);
    for (const FileNode& node : subgraph.nodes) {
      budget_.spend(std::ssize(node.inputs) + std::ssize(node.outputs));
      for (const auto& [name, array] : node.numbers) budget_.spend(cost_of(array.shape));
      run(node);
    }
    std::deque<Value> initializers;
    std::vector<Value> outputs;
    for (const std::string& name : subgraph.outputs) {
      charge_for(&outputs.emplace_back(find(name, initializers)));
    }
    return outputs;
  }

  const Value& find(const std::string& name, std::deque<Value>& initializers) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (std::optional<Array> array = file_.initializer(name)) {
      return initializers.emplace_back(std::move(*array));
    }
    throw InputError("uses '{}' before any node makes it. Export the model again", printable(name));
  }

  Value evaluate(Call call) {
    const Operators& operators = all_operators();
    const FileNode& node = call.node;
    std::deque<Value> updated;
    try {
      for (const Value* input : call.inputs) charge_for(input);
      if (left_out_.contains(&node)) return without_softmax(call);
      const bool is_known = std::ranges::none_of(call.inputs, is_unknown);
      if (std::optional<Value> step =
              is_known && call.output == 0 ? continue_attention(call) : std::nullopt)
        return *step;
      const auto found = operators.find(node.type);
      // Resize is taken only for constants, which what follows a fault is not.
      require(found != operators.end() && (is_known || node.type != "Resize"), "");
      require(call.output == 0 || node.type == "Split" || !node.subgraphs.empty(),
              "has a second output that is used");
      if (is_known) {
        update_inputs(call, file_.opset(), updated);
        return found->second(call);
      }
    } catch (const Unsupported& fault) {
      faults_.emplace(&node, fault.what());
    }
    return stand_in(call);
  }

  // An operator that takes longer than to read its inputs charges for that itself.
  void charge_for(const Value* input) {
    budget_.spend(1);
    if (input == nullptr || is_unknown(input)) return;
    if (const auto* sequence = std::get_if<ConstantSequence>(input)) {
      return budget_.spend(sequence->joined ? cost_of(sequence->joined->shape) : 0);
    }
    const View* view = view_within(*input);
    budget_.spend(cost_of(view != nullptr ? view->channels.shape : std::get<Array>(*input).shape));
  }

  Value stand_in(const Call& call) {
    const View* largest = nullptr;
    for (const Value* input : call.inputs) {
      const View* view = input == nullptr ? nullptr : view_within(*input);
      if (view == nullptr) continue;
      reached_.push_back(view->layer);
      if (std::holds_alternative<Scores>(*input)) return Unknown();
      if (largest == nullptr || layers_[largest->layer].is_pooled) largest = view;
    }
    if (largest == nullptr || !keeps_shape(call.node.type)) return Unknown();
    // A layer of its own, or it might be taken for a part of an activation.
    const auto channels = std::ssize(largest->channels.values);
    if (channels == 0) return Unknown();
    reached_.push_back(layers_.stand_in(largest->layer, channels));
    return largest->onto(reached_.back());
  }

  NodeId logits() {
    std::deque<Value> initializers;
    const Value& value = find(file_.output(), initializers);
    const auto* view = std::get_if<View>(&value);
    try {
      require(view != nullptr && view->layer != 0, "does not come from any layer");
      require(view->size == MapSize(), "is a map of pixels");
      return layers_.select(*view);
    } catch (const Unsupported& fault) {
      throw InputError("its output '{}' {}. Export a classifier, with one logit for each class",
                       printable(file_.output()), fault.what());
    }
  }

  [[noreturn]] void reject() const {
    std::map<std::string, std::vector<std::string>> names;
    bool is_quantized = false;
    for (const auto& [node, fault] : faults_) {
      names[printable(node->type) + (fault.empty() ? "" : " that " + fault)].push_back(
          fmt::format("'{}'", printable(node->name)));
      is_quantized |= node->type == "DequantizeLinear" || node->type == "QuantizeLinear";
    }
    if (is_quantized) throw InputError("is quantized already. Give the float model");
    reject_known_cases(names);
    std::vector<std::string> groups;
    groups.reserve(names.size());
    for (const auto& [kind, nodes] : names) {
      groups.push_back(fmt::format("{}: {}", kind, fmt::join(nodes, ", ")));
    }
    throw InputError("has {} unsupported {}. {}. Replace {} with what docs/onnx.md lists",
                     faults_.size(), faults_.size() == 1 ? "node" : "nodes",
                     fmt::join(groups, "; "), faults_.size() == 1 ? "it" : "them");
  }

  OnnxFile& file_;
  Budget& budget_;
  FileNode input_ = {.name = "images"};
  Layers layers_;
  std::set<const FileNode*> left_out_;
  std::map<std::string, Value> values_;
  // In the order of the file. The cause is empty where the type says it all.
  std::map<const FileNode*, std::string> faults_;
  // The layers that the output depends on through a node that failed.
  std::vector<NodeId> reached_;
};

}  // namespace

UnfusedModel interpret(OnnxFile& file, const TensorShape& image, Budget& budget) {
  return Interpreter(file, image, budget).run();
}

std::optional<UnfusedModel> interpret_front(OnnxFile& file, const TensorShape& image,
                                            Budget& budget) {
  return Interpreter(file, image, budget).run_front();
}

}  // namespace qat::onnx_import
