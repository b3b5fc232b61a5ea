#include "core/io/tensor_files/state_dict.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <deque>
#include <set>
#include <span>
#include <utility>

#include "core/io/tensor_files/stored_tensor.h"

namespace qat {
namespace {

using enum PickleValue::Kind;
using Entries = std::vector<std::pair<std::string_view, const PickleValue*>>;
using Tensors = std::map<std::string, const PickleValue*>;

constexpr int kMaxSearchDepth = 4;
constexpr int kMaxModuleDepth = 32;
constexpr size_t kMaxNameLength = 1024;
constexpr size_t kMaxTensors = 100'000;
// Shared values are visited once for each way to reach them, which can be exponentially many.
constexpr int64_t kMaxVisits = 5'000'000;
constexpr size_t kModelsShown = 8;

// Where training scripts keep the model, as opposed to its moving average or its teacher.
constexpr auto kUsualKeys = std::to_array<std::string_view>(
    {"model", "state_dict", "model_state_dict", "model_state", "module", "net", "network"});

bool is_weight(const Entries::value_type& entry) {
  return (entry.first == "weight" || entry.first.ends_with(".weight")) &&
         !tensor_builder(*entry.second).empty();
}

struct Place {
  const PickleValue* value;
  std::string path;
  int depth = 0;
  bool usual = true;
};

class Search {
 public:
  Tensors run(const PickleValue& root) {
    const std::vector<Place> models = find_models(root);
    if (models.empty()) throw InputError("it holds no model's weights");
    const auto chosen =
        models.size() == 1 ? models.begin() : std::ranges::find_if(models, &Place::usual);
    if (chosen == models.end()) {
      std::vector<std::string> paths;
      for (const Place& model : std::span(models).first(std::min(models.size(), kModelsShown))) {
        paths.push_back(model.path);
      }
      throw InputError("it holds several models, and none under 'model' or 'state_dict': {}",
                       fmt::join(paths, ", "));
    }
    if (is_module(*chosen->value)) {
      add_module(*chosen->value, "", 0);
    } else {
      add_tensors(entries_of(*chosen->value), "");
    }
    return std::move(tensors_);
  }

 private:
  // Those nearest to the root come first.
  std::vector<Place> find_models(const PickleValue& root) {
    std::vector<Place> models;
    std::set<const PickleValue*> seen;
    for (std::deque<Place> queue = {{&root}}; !queue.empty(); queue.pop_front()) {
      const Place& place = queue.front();
      const PickleValue& value = *place.value;
      if (!seen.insert(&value).second) continue;
      const Entries entries = entries_of(value);
      if (is_module(value) || std::ranges::any_of(entries, is_weight)) {
        models.push_back(place);
        continue;
      }
      const auto enter = [&](const PickleValue* child, const std::string& step, bool usual) {
        if (place.depth == kMaxSearchDepth || child->kind != kObject) return;
        queue.push_back({child, place.path + step, place.depth + 1, place.usual && usual});
      };
      for (const auto& [key, child] : entries) {
        enter(child, fmt::format("['{}']", brief_name(key)),
              std::ranges::count(kUsualKeys, key) > 0);
      }
      for (size_t index = 0; value.kind == kSequence && index < value.items.size(); ++index) {
        enter(value.items[index], fmt::format("[{}]", index), false);
      }
    }
    return models;
  }

  // Those whose key is text.
  Entries entries_of(const PickleValue& value) {
    Entries entries;
    if (value.kind != kObject) return entries;
    const auto add = [&](const PickleValue* key, const PickleValue* item) {
      visit();
      if (key->kind == kText) entries.emplace_back(key->text, item);
    };
    for (size_t at = 0; at < value.items.size(); at += 2) add(value.items[at], value.items[at + 1]);
    // Python 2 passes an OrderedDict its entries as a list of pairs.
    if (value.callable != nullptr && value.callable->text == "OrderedDict" &&
        !value.arguments->items.empty()) {
      for (const PickleValue* pair : value.arguments->items[0]->items) {
        visit();
        if (pair->items.size() == 2) add(pair->items[0], pair->items[1]);
      }
    }
    return entries;
  }

  const PickleValue* attribute(const PickleValue& object, std::string_view name) {
    if (object.state == nullptr) return nullptr;
    for (const auto& [key, value] : entries_of(*object.state)) {
      if (key == name) return value;
    }
    return nullptr;
  }

  bool is_module(const PickleValue& value) { return attribute(value, "_modules") != nullptr; }

  void add_module(const PickleValue& object, const std::string& prefix, int depth) {
    if (depth > kMaxModuleDepth) {
      throw InputError("its modules are nested more than {} deep", kMaxModuleDepth);
    }
    const auto members = [&](std::string_view name) {
      const PickleValue* dict = attribute(object, name);
      return dict == nullptr ? Entries() : entries_of(*dict);
    };
    add_tensors(members("_parameters"), prefix);
    add_tensors(members("_buffers"), prefix);
    for (const auto& [name, child] : members("_modules")) {
      add_module(*child, joined(prefix, name) + ".", depth + 1);
    }
  }

  void add_tensors(const Entries& entries, const std::string& prefix) {
    for (const auto& [name, value] : entries) {
      if (!tensor_builder(*value).empty()) tensors_[joined(prefix, name)] = value;
      if (tensors_.size() > kMaxTensors) {
        throw InputError("its model has more than {} tensors", kMaxTensors);
      }
    }
  }

  static std::string joined(const std::string& prefix, std::string_view name) {
    if (prefix.size() + name.size() > kMaxNameLength) {
      throw InputError("a tensor's name is longer than {} bytes", kMaxNameLength);
    }
    return prefix + std::string(name);
  }

  void visit() {
    if (++visits_ > kMaxVisits) throw InputError("it expands to more than {} values", kMaxVisits);
  }

  Tensors tensors_;
  int64_t visits_ = 0;
};

}  // namespace

Tensors find_state_dict(const PickleValue& root) { return Search().run(root); }

std::string_view tensor_builder(const PickleValue& value) {
  const PickleValue* function = value.callable;
  if (function == nullptr || function->kind != kGlobal) return {};
  const bool builds =
      function->items[0]->text.starts_with("torch.") && function->text.starts_with("_rebuild_");
  return builds ? function->text : std::string_view();
}

}  // namespace qat
