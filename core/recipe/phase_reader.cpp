#include "core/recipe/phase_reader.h"

#include <string>

#include "core/base/error.h"

namespace qat::schema {
namespace {

void set_defaults(OptimizerOptions& optimizer) { optimizer = {.kind = optimizer.kind}; }

void set_defaults(ScheduleOptions& schedule) {
  schedule = {.kind = schedule.kind};
  if (schedule.kind == ScheduleKind::kExponential) schedule.gamma = kExponentialGamma;
}

// With a name, the other keys start from their defaults. Without, from the inherited `options`.
template <class Options>
void read_named_options(const Node& node, const std::string& phase_prefix,
                        Keys (*keys_of)(Options&), Options& options, Origins& origins) {
  const std::string prefix = dotted(phase_prefix, node.key);
  const Key name_key = keys_of(options).front();
  if (node.kind == Node::Kind::kNull) read_value(node, prefix, name_key);
  const Node map = as_named_map(node);
  if (const Node* name = map.find(name_key.name)) {
    read_value(*name, prefix, name_key);
    set_defaults(options);
  }
  read_map(map, prefix, keys_of(options), origins);
}

// Checks what no single key can.
void check_phase(const Phase& phase, const Node& node, const std::string& prefix,
                 const Origins& origins) {
  const auto origin_of = [&](std::string_view key) {
    const auto origin = origins.find(dotted(prefix, key));
    return origin == origins.end() ? node.origin : origin->second;
  };
  const bool has_length = phase.epochs != 0 || phase.steps != 0;
  if (phase.kind == PhaseKind::kPtq && has_length) {
    throw InputError(
        "{}: {} is ptq, which takes no steps. Remove its length, and set "
        "quantization.calibration_images",
        node.origin, prefix);
  }
  if (phase.kind != PhaseKind::kPtq && !has_length) {
    throw InputError("{}: {} has no length. Give it epochs or steps, as in epochs: 1", node.origin,
                     prefix);
  }
  if (phase.optimizer.nesterov && phase.optimizer.momentum == 0) {
    throw InputError("{}: {}.optimizer.momentum is 0. With nesterov it must be above 0",
                     origin_of("optimizer.momentum"), prefix);
  }
  if (phase.schedule.kind == ScheduleKind::kMultiStep && phase.schedule.milestones.empty()) {
    throw InputError("{}: {}.schedule.milestones is missing. multistep needs it, as in [30, 60]",
                     origin_of(kScheduleKey), prefix);
  }
  if (phase.schedule.min_lr > phase.lr) {
    throw InputError("{}: {}.lr is {}. It must be at least its schedule's min_lr, which is {}",
                     origin_of("lr"), prefix, phase.lr, phase.schedule.min_lr);
  }
}

// `before` is null for the first phase.
Phase read_phase(const Node& node, const std::string& prefix, const Phase* before,
                 Origins& origins) {
  Phase phase;
  if (before != nullptr) {
    phase = {.lr = before->lr, .optimizer = before->optimizer, .schedule = before->schedule};
  }
  read_map(node, prefix, phase_keys(phase), origins, {kOptimizerKey, kScheduleKey});

  const bool sets_lr = node.find("lr") != nullptr;
  const Node* optimizer = node.find(kOptimizerKey);
  const Node* schedule = node.find(kScheduleKey);
  if (before == nullptr && !sets_lr) {
    phase.lr = phase.kind == PhaseKind::kFloat ? kFloatLr : kQuantizedLr;
  }
  if (optimizer != nullptr) {
    read_named_options(*optimizer, prefix, optimizer_keys, phase.optimizer, origins);
  }
  if (schedule != nullptr) {
    read_named_options(*schedule, prefix, schedule_keys, phase.schedule, origins);
  }
  phase.starts_optimizer = before == nullptr || optimizer != nullptr;
  phase.starts_schedule = before == nullptr || sets_lr || schedule != nullptr;
  check_phase(phase, node, prefix, origins);
  return phase;
}

}  // namespace

std::vector<Phase> read_phases(const Node& root, Origins& origins) {
  const Node* list = root.find(kPhasesKey);
  if (list == nullptr || list->kind != Node::Kind::kList || list->children.empty()) {
    throw InputError(
        "{}: phases is {}. It must be a list of one or more, as in [{{kind: qat, epochs: 1}}]",
        list == nullptr ? root.origin : list->origin,
        list == nullptr ? "missing" : list->describe());
  }
  std::vector<Phase> phases;
  for (const Node& node : list->children) {
    const std::string prefix = dotted(kPhasesKey, std::to_string(phases.size()));
    const Phase* before = phases.empty() ? nullptr : &phases.back();
    const Phase phase = read_phase(node, prefix, before, origins);
    if (before != nullptr && phase.kind <= before->kind) {
      throw InputError(
          "{}: {}.kind is '{}', which cannot follow '{}'. Phases come at most once each, in the "
          "order float, ptq, qat, freeze_bn, freeze_ranges",
          origins.at(dotted(prefix, "kind")), prefix, name_of(phase.kind), name_of(before->kind));
    }
    phases.push_back(phase);
  }
  return phases;
}

}  // namespace qat::schema
