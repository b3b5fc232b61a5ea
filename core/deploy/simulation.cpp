#include "core/deploy/simulation.h"

#include <ATen/ops/cat.h>

#include <utility>

namespace qat {

Simulation::Simulation(LoweredModel model, const Arithmetic& arithmetic, const Processor& processor)
    : model_(std::move(model)) {
  for (const LoweredOp& op : model_.ops) routines_.push_back(arithmetic(model_, op, processor));
}

at::Tensor Simulation::run_input(const at::Tensor& images) const {
  return routines_.front()({&images, 1});
}

at::Tensor Simulation::run(NodeId id, const Values& values) const {
  const OpId first = model_.outputs[id - 1] + 1;
  std::vector<at::Tensor> own;
  for (OpId op = first; op <= model_.outputs[id]; ++op) {
    std::vector<at::Tensor> inputs;
    for (const OpId read : model_.ops[op].node.inputs) {
      inputs.push_back(read >= first ? own[read - first] : values[model_.ops[read].source]);
    }
    own.push_back(routines_[op](inputs));
  }
  return own.back();
}

at::Tensor Simulation::logits(const at::Tensor& images) const {
  const ExactSums exact;
  const Graph& graph = model_.integers.graph;
  Values values = {run_input(images)};
  for (NodeId id = 1; id < graph.size(); ++id) {
    values.push_back(run(id, values));
    for (const NodeId done : graph.last_read_by(id)) values[done].reset();
  }
  return as_logits(values.back());
}

at::Tensor Simulation::as_logits(const at::Tensor& last_output) const {
  return last_output.flatten(1).mul(unit_of(model_.ops.back().grid));
}

std::vector<at::Tensor> Simulation::outputs_of_operations(const at::Tensor& images) const {
  const ExactSums exact;
  std::vector<at::Tensor> outputs = {run_input(images)};
  for (size_t op = 1; op < model_.ops.size(); ++op) {
    std::vector<at::Tensor> inputs;
    for (const OpId read : model_.ops[op].node.inputs) inputs.push_back(outputs[read]);
    outputs.push_back(routines_[op](inputs));
  }
  return outputs;
}

Simulation::Values Simulation::all_values(const at::Tensor& images) const {
  const ExactSums exact;
  Values values = {run_input(images)};
  for (NodeId id = 1; id < model_.integers.graph.size(); ++id) values.push_back(run(id, values));
  return values;
}

// All variants go through the later layers as one batch, which reads their weights once.
Simulation::ByNode Simulation::logits_with_each(const ByNode& outputs, const Values& values) const {
  if (outputs.empty()) return {};
  const ExactSums exact;
  const Graph& graph = model_.integers.graph;
  const int64_t images = values.front().size(0);
  Values stacked(values.size());
  const auto append = [&](NodeId id, const at::Tensor& more) {
    stacked[id] = stacked[id].defined() ? at::cat({stacked[id], more}) : more;
  };
  int64_t variants = 0;
  for (NodeId id = outputs.begin()->first; id < graph.size(); ++id) {
    if (variants > 0) {
      for (const NodeId read : graph[id].inputs) {
        const int64_t lacking =
            variants - (stacked[read].defined() ? stacked[read].size(0) / images : 0);
        if (lacking > 0) append(read, values[read].repeat({lacking, 1, 1, 1}));
      }
      stacked[id] = run(id, stacked);
    }
    if (const auto own = outputs.find(id); own != outputs.end()) {
      append(id, own->second);
      ++variants;
    }
    for (const NodeId done : graph.last_read_by(id)) stacked[done].reset();
  }
  ByNode logits;
  for (const auto& [id, output] : outputs) {
    const at::Tensor own = stacked.back().narrow(0, std::ssize(logits) * images, images);
    logits[id] = as_logits(own);
  }
  return logits;
}

}  // namespace qat
