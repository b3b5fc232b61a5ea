#include "core/run/inputs/head_matching.h"

#include <ATen/ops/tensor.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/graph/head.h"
#include "core/state/initialization.h"
#include "data/index/spelling.h"

namespace qat {
namespace {

// Where in `names` each of `wanted` is, or kNewOutput.
std::vector<int64_t> positions_in(const ClassNames& names, const ClassNames& wanted) {
  std::map<std::string, int64_t> positions;
  for (int64_t at = 0; at < std::ssize(names); ++at) positions.emplace(names[at], at);
  for (int64_t at = 0; at < std::ssize(names); ++at) {
    positions.emplace(plain_spelling(class_name_in(names[at])), at);
  }
  std::vector<int64_t> found;
  for (const std::string& name : wanted) {
    auto known = positions.find(name);
    if (known == positions.end()) known = positions.find(plain_spelling(class_name_in(name)));
    found.push_back(known == positions.end() ? kNewOutput : known->second);
  }
  // Letter case is passed over only where it tells no two classes apart.
  std::map<std::string, std::array<std::vector<int64_t>, 2>> alike;
  for (int64_t at = 0; at < std::ssize(names); ++at)
    alike[caseless_spelling(names[at])][0].push_back(at);
  for (int64_t at = 0; at < std::ssize(wanted); ++at)
    alike[caseless_spelling(wanted[at])][1].push_back(at);
  for (const auto& [spelling, sides] : alike) {
    if (sides[0].size() == 1 && sides[1].size() == 1) found[sides[1][0]] = sides[0][0];
  }
  return found;
}

ClassNames absent_from(const ClassNames& names, const ClassNames& wanted) {
  const std::vector<int64_t> positions = positions_in(names, wanted);
  ClassNames absent;
  for (size_t at = 0; at < wanted.size(); ++at) {
    if (positions[at] == kNewOutput) absent.push_back(wanted[at]);
  }
  return absent;
}

// As a label file's numbers give them: positions, which name nothing.
bool counts_from_zero(const ClassNames& names) {
  for (int64_t at = 0; at < std::ssize(names); ++at) {
    if (class_number(names[at]) != at) return false;
  }
  return true;
}

// Whether `listed` gives new names to some of the outputs, and leaves the rest in their places.
bool renames(const ClassNames& listed, const ClassNames& named) {
  if (listed.size() != named.size()) return false;
  const std::vector<int64_t> positions = positions_in(named, listed);
  for (int64_t at = 0; at < std::ssize(positions); ++at) {
    if (positions[at] != kNewOutput && positions[at] != at) return false;
  }
  return true;
}

bool names_decide(const ClassNames& named, const ClassNames& classes, const ClassNames& listed) {
  const size_t unknown = absent_from(named, classes).size();
  if (unknown == 0) return true;
  // ImageNet's folders go by WordNet IDs, and its models' outputs by words.
  const bool have_no_words =
      counts_from_zero(classes) ||
      (std::ranges::all_of(classes, is_wordnet_id) && !is_wordnet_id(named.front()));
  if (unknown == classes.size() && (counts_from_zero(named) || have_no_words)) {
    return false;
  }
  return !renames(listed, named);
}

std::vector<int64_t> outputs_by_position(int64_t pretrained, const ClassNames& classes,
                                         const ClassSelection& selection) {
  if (!selection.kept.empty() && pretrained == std::ssize(selection.listed)) return selection.kept;
  std::vector<int64_t> outputs(classes.size(), kNewOutput);
  if (pretrained == std::ssize(classes)) std::iota(outputs.begin(), outputs.end(), 0);
  return outputs;
}

}  // namespace

int64_t HeadMatch::new_outputs() const { return std::ranges::count(outputs, kNewOutput); }

HeadMatch match_head(const NamedTensors& weights, const Graph& graph, const ClassNames& named,
                     const ClassNames& classes, const ClassSelection& selection,
                     HeadChoice choice) {
  const auto head = weights.find(graph[head_of(graph)].name + ".weight");
  const bool has_head = head != weights.end() && head->second.dim() > 0;
  HeadMatch match = {.pretrained_outputs = has_head ? head->second.size(0) : 0};
  match.by_name = choice == HeadChoice::kAuto && std::ssize(named) == match.pretrained_outputs &&
                  has_head && names_decide(named, classes, selection.listed);
  if (match.by_name) {
    match.outputs = positions_in(named, classes);
    match.unknown = absent_from(named, classes);
    match.unused = absent_from(classes, named);
    return match;
  }
  const int64_t usable = choice == HeadChoice::kNew ? 0 : match.pretrained_outputs;
  match.outputs = outputs_by_position(usable, classes, selection);
  if (choice == HeadChoice::kKeep && match.new_outputs() > 0) {
    throw InputError(
        "a head of {} outputs cannot be kept for {} classes. List the head's classes in "
        "data.classes, or leave this key out",
        match.pretrained_outputs, classes.size());
  }
  match.needs_proof = choice == HeadChoice::kAuto && match.new_outputs() == 0;
  return match;
}

void load_matched_weights(const Model& model, NamedTensors weights, const HeadMatch& match,
                          const std::string& source) {
  std::vector<int64_t> classes;
  std::vector<int64_t> outputs;
  for (int64_t at = 0; at < std::ssize(match.outputs); ++at) {
    if (match.outputs[at] == kNewOutput) continue;
    classes.push_back(at);
    outputs.push_back(match.outputs[at]);
  }
  const NamedTensors state = model.float_state();
  const Graph& graph = model.graph();
  for (NodeId id = graph.output(); match.pretrained_outputs == 0 && graph[id].is<op::Linear>();
       id = graph[id].input()) {
    for (const Parameter& parameter : graph.parameters(id))
      weights.try_emplace(parameter.name, state.at(parameter.name).cpu());
  }
  const std::set<std::string> of_head = head_parameters(graph);
  // What has another shape or type is left for load_float_weights() to judge.
  for (const auto& [name, own] : state) {
    const auto given = weights.find(name);
    if (!of_head.contains(name) || given == weights.end()) continue;
    at::Tensor& tensor = given->second;
    if (tensor.dim() != own.dim() || tensor.size(0) != match.pretrained_outputs ||
        tensor.sizes().slice(1) != own.sizes().slice(1) || !tensor.is_floating_point()) {
      continue;
    }
    tensor = own.cpu().index_copy(0, at::tensor(classes),
                                  tensor.index_select(0, at::tensor(outputs)).to(at::kFloat));
  }
  load_float_weights(model, weights, source);
}

int64_t listed_count(const ClassNames& named, const ClassSelection& classes) {
  return std::ssize(named.empty() || !classes.kept.empty() ? classes.listed : named);
}

std::string describe_misfit(const HeadMatch& head) {
  if (head.pretrained_outputs == 0) return "it has no head";
  if (!head.by_name) {
    return fmt::format("its head is not for the data's {} classes", head.outputs.size());
  }
  return fmt::format(
      "its head has no output for {}{}", first_few(head.unknown),
      head.unused.empty() ? "" : ", and the data have no class " + first_few(head.unused));
}

}  // namespace qat
