// One of two ranks that NCCL joins: gpu-ranks steps|orphan RANK STORE_FILE. In "orphan", rank 1 is
// killed within a CUDA graph's steps, and rank 0 succeeds if it is told so.

#include <unistd.h>

#include <csignal>
#include <torch/csrc/distributed/c10d/FileStore.hpp>

#include "core/base/digest.h"
#include "core/dist/agreement.h"
#include "core/dist/backend_group.h"
#include "core/dist/collective_check.h"
#include "tests/gpu/checks.h"

namespace qat::testing {
namespace {

constexpr int kStepsAPhase = 5;  // From the third on, they may be a graph.

std::string digest_of(const SmallRun& run) {
  NamedTensors state = run.model.state();
  state.merge(run.stepper.state());
  Digest digest;
  for (const auto& [name, tensor] : state) {
    const at::Tensor dense = tensor.cpu().contiguous();
    digest.add(dense.const_data_ptr(), dense.nbytes());
  }
  return digest.hex();
}

StepInput own_input(const Group& group, uint64_t step) {
  return synthetic_input(16, square(64), kClasses, kGpu, 2 * step + group.rank());
}

// The state's digest after each step of each phase.
std::vector<Fact> train(Group& group, const char* model, const StepOptions& options) {
  SmallRun run(build_model(model, {.classes = kClasses, .image = {3, 64, 64}}), group, options,
               kGpu);
  std::vector<Fact> states;
  for (const PhaseKind kind : kPhaseKinds) {
    run.begin(kind, own_input(group, states.size()));
    for (int step = 0; step < kStepsAPhase; ++step) {
      run.step(own_input(group, states.size()), 1e-4);
      states.push_back({fmt::format("step {}", states.size()), digest_of(run)});
    }
  }
  return states;
}

void ranks_agree(Checks& checks, Group& group, const char* model, StepOptions options) {
  std::vector<std::string> ends;
  for (const bool cuda_graph : {false, true}) {
    options.cuda_graph = cuda_graph;
    const std::vector<Fact> states = train(group, model, options);
    const std::optional<std::string> difference = find_disagreement(group, states);
    const bool each_step_counts =
        std::ranges::adjacent_find(states, {}, &Fact::value) == states.end();
    checks.expect(!difference && each_step_counts,
                  fmt::format("{} {}, {}: the same state after each step {}", model,
                              options.quantization.target, cuda_graph ? "graphs" : "no graphs",
                              difference.value_or("")));
    ends.push_back(states.back().value);
  }
  checks.expect(ends[0] == ends[1], fmt::format("{}: graphs change no bit", model));
}

int test_steps(Group& group) {
  Checks checks;
  checks.expect(collectives_work(group, kGpu), "NCCL collectives");
  const double bandwidth = all_reduce_bandwidth(group, kGpu);
  checks.expect(group.transport() == "NET/Socket",
                fmt::format("{:.2f} GB/s over {}", bandwidth / 1e9, group.transport()));
  constexpr ElementType kType = ElementType::kBFloat16;
  ranks_agree(checks, group, "mobilenet_v2", {.quantization = every_method(), .type = kType});
  ranks_agree(checks, group, "resnet18",
              {.type = kType, .accumulation = 2, .sync_bn = true, .clip_grad_norm = 1});
  ranks_agree(checks, group, "deit_tiny_patch16_224", {.type = kType});
  return checks.finish();
}

[[noreturn]] void step_until_orphaned(Group& group) {
  SmallRun run(tiny_graph(), group, {.cuda_graph = true}, kGpu);
  run.begin(PhaseKind::kFloat, {});
  for (int step = 0;; ++step) {
    if (step == kStepsAPhase && group.rank() == 1) raise(SIGKILL);
    run.step(own_input(group, step));
  }
}

}  // namespace
}  // namespace qat::testing

int main(int argc, char** argv) {
  using namespace qat;
  const std::vector<std::string> arguments(argv, argv + argc);
  const bool orphan = arguments.at(1) == "orphan";
  const std::unique_ptr<Group> group =
      connect_group({.rank = std::stoi(arguments.at(2)),
                     .size = 2,
                     .device = testing::kGpu,
                     .store = c10::make_intrusive<c10d::FileStore>(arguments.at(3), 2),
                     .on_fault =
                         [orphan](const std::string& cause) {
                           testing::Checks().expect(orphan, cause);
                           _exit(orphan ? 0 : 1);
                         },
                     .traces_transport = true});
  prepare_device(testing::kGpu, {.threads = 4, .deterministic = true});
  if (orphan) testing::step_until_orphaned(*group);
  return testing::test_steps(*group);
}
