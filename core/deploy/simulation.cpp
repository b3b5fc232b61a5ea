#include "core/deploy/simulation.h"

#include <ATen/Context.h>

#include <utility>

namespace qat {
namespace {

// Turns off what may not give exact sums: TF32, and the Winograd and FFT convolutions that cuDNN
// and NNPACK can choose.
class ExactSums {
 public:
  ExactSums() { allow(false, false, false); }
  ExactSums(const ExactSums&) = delete;
  ExactSums& operator=(const ExactSums&) = delete;
  ~ExactSums() { allow(tf32_, cudnn_, nnpack_); }

 private:
  static void allow(bool tf32, bool cudnn, bool nnpack) {
    at::globalContext().setAllowTF32CuBLAS(tf32);
    at::globalContext().setUserEnabledCuDNN(cudnn);
    at::globalContext().setUserEnabledNNPACK(nnpack);
  }

  bool tf32_ = at::globalContext().allowTF32CuBLAS();
  bool cudnn_ = at::globalContext().userEnabledCuDNN();
  bool nnpack_ = at::globalContext().userEnabledNNPACK();
};

}  // namespace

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
  return logits_with(0, run_input(images), Values(model_.outputs.size()));
}

Simulation::Values Simulation::all_values(const at::Tensor& images) const {
  const ExactSums exact;
  Values values = {run_input(images)};
  for (NodeId id = 1; id < model_.integers.graph.size(); ++id) values.push_back(run(id, values));
  return values;
}

at::Tensor Simulation::logits_with(NodeId given, at::Tensor output, Values values) const {
  const ExactSums exact;
  const Graph& graph = model_.integers.graph;
  values[given] = std::move(output);
  for (NodeId id = given + 1; id < graph.size(); ++id) {
    values[id] = run(id, values);
    for (const NodeId done : graph.last_read_by(id)) values[done].reset();
  }
  return values.back().flatten(1).mul(unit_of(model_.ops.back().grid));
}

}  // namespace qat
