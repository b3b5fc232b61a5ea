#include "core/backends/tflite/interpreter.h"

#include "core/backends/tflite/kernels.h"

namespace qat::tflite {

std::vector<size_t> last_reads_of(const FileT& file) {
  const SubgraphT& graph = graph_of(file);
  std::vector<size_t> last_reads(graph.values.size());
  for (size_t position = 0; position < graph.calls.size(); ++position) {
    for (const ValueId read : graph.calls[position]->inputs) last_reads.at(read) = position;
  }
  last_reads.at(graph.outputs.at(0)) = graph.calls.size();
  return last_reads;
}

Interpreter::Interpreter(const FileT& file, Runtime runtime, const Processor& processor)
    : inputs_(graph_of(file).inputs),
      output_(graph_of(file).outputs.at(0)),
      last_reads_(last_reads_of(file)) {
  for (const auto& call : graph_of(file).calls) {
    Step step = {routine_of(file, *call, runtime, processor), call->inputs, call->outputs.at(0)};
    std::erase_if(step.inputs, [&](ValueId read) { return is_constant(file, read); });
    steps_.push_back(std::move(step));
  }
}

at::Tensor Interpreter::operator()(std::span<const at::Tensor> inputs, const Watch& watch) const {
  const ExactSums exact;
  std::vector<at::Tensor> values(last_reads_.size());
  for (size_t index = 0; index < inputs.size(); ++index)
    values.at(inputs_.at(index)) = inputs[index];
  for (size_t position = 0; position < steps_.size(); ++position) {
    const auto& [routine, reads, output] = steps_[position];
    std::vector<at::Tensor> operands;
    operands.reserve(reads.size());
    for (const ValueId read : reads) operands.push_back(values[read]);
    for (const ValueId read : reads) {
      if (last_reads_[read] == position) values[read].reset();
    }
    values.at(output) = routine(operands).contiguous();
    if (watch) watch(output, values[output]);
  }
  return values[output_];
}

}  // namespace qat::tflite
