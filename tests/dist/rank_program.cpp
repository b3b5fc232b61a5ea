// Stands in for the trainer in the tests of core/dist. Its arguments are KEY=VALUE:
//   nproc, nnodes, node_rank, master_addr, master_port, timeout   as for the trainer
//   do=SCENARIO  victim=RANK                                      what the ranks do
// Each rank reports on standard output, one line a finding.

#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>
#include <c10/util/Exception.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <map>
#include <thread>

#include "core/base/digest.h"
#include "core/base/error.h"
#include "core/dist/agreement.h"
#include "core/dist/backend_group.h"
#include "core/dist/job.h"
#include "core/launch/activity.h"
#include "core/launch/cores.h"
#include "core/launch/ending.h"
#include "core/launch/stop_signal.h"
#include "core/launch/supervisor.h"

namespace qat {
namespace {

using namespace std::chrono_literals;

struct Arguments {
  std::map<std::string, std::string> values;

  [[nodiscard]] std::string text(const std::string& key) const {
    return values.contains(key) ? values.at(key) : "";
  }
  [[nodiscard]] int number(const std::string& key, int fallback) const {
    return values.contains(key) ? std::stoi(values.at(key)) : fallback;
  }
};

void say(const std::string& line) {
  std::fputs((line + "\n").c_str(), stdout);
  std::fflush(stdout);
}

void expect(bool holds, const char* what) {
  if (!holds) throw RunError("wrong {}", what);
}

// Empty on rank 1, 3 MB on rank 2, and with every byte value.
std::string bytes_of(int rank) {
  std::string bytes(rank == 1 ? 0 : rank == 2 ? 3'000'000 : 300 + rank, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i + rank);
  return bytes;
}

void check_byte_strings(Group& group) {
  const std::vector<std::string> gathered = group.all_gather(bytes_of(group.rank()));
  expect(std::ssize(gathered) == group.size(), "number of strings");
  for (int rank = 0; rank < group.size(); ++rank)
    expect(gathered[rank] == bytes_of(rank), "gather");
  expect(group.all_gather("") == std::vector<std::string>(group.size()), "empty gather");
  for (const std::string& bytes : {bytes_of(0), bytes_of(1), bytes_of(2)}) {
    expect(group.broadcast(group.rank() == 0 ? bytes : "not rank 0's") == bytes, "broadcast");
  }
}

int run_collectives(Group& group) {
  check_byte_strings(group);
  // Sums of these depend on the order of addition.
  const auto values_of = [](int rank) {
    return at::arange(100'003, at::kFloat).mul(rank + 1).sin();
  };
  const at::Tensor sum = values_of(group.rank());
  const at::Tensor max = values_of(group.rank());
  const at::Tensor count = at::ones({1}, at::kLong);
  const Group::Pending summing = group.start_all_reduce(sum, Reduction::kSum);
  const Group::Pending maximizing = group.start_all_reduce(max, Reduction::kMax);
  group.all_reduce(count, Reduction::kSum);
  group.all_reduce(at::ones({0}), Reduction::kSum);
  maximizing();
  summing();

  at::Tensor expected_sum = values_of(0);
  at::Tensor expected_max = values_of(0);
  for (int rank = 1; rank < group.size(); ++rank) {
    expected_sum = expected_sum.add(values_of(rank));
    expected_max = expected_max.maximum(values_of(rank));
  }
  expect(sum.allclose(expected_sum, 0, 1e-5), "sum");
  expect(max.equal(expected_max), "maximum");
  expect(count.item<int64_t>() == group.size(), "count");
  say("sum " + Digest().add(sum.const_data_ptr(), sum.nbytes()).hex());
  return 0;
}

int compare_facts(Group& group) {
  const bool odd_one = group.rank() == 2;
  std::vector<Fact> facts = {{"model", "resnet \"18\""}};
  say("same: " + find_disagreement(group, facts).value_or("agreed"));
  facts.push_back({"seed", odd_one ? "1" : "0"});
  facts.push_back({"files", fmt::format("{:x>5000}", odd_one ? "dog" : "cat")});
  if (odd_one) facts.push_back({"weights", "a.pth"});
  say("different: " + find_disagreement(group, facts).value_or("agreed"));
  facts.resize(1);
  for (int i = 0; i < 100; ++i) facts.push_back({std::to_string(i), std::to_string(group.rank())});
  say("many: " + find_disagreement(group, facts).value_or("agreed"));
  return 0;
}

void misbehave(const std::string& scenario) {
  if (scenario == "bad_input") throw InputError("a.jpg: not an image");
  if (scenario == "torch_error") TORCH_CHECK(false, "shapes differ");
  if (scenario == "die") raise(SIGKILL);
  if (scenario == "freeze") raise(SIGSTOP);
  if (scenario == "hang") {
    report_activity("reading images");
    std::this_thread::sleep_for(1h);
  }
}

// Steps until the ranks agree on a stop signal.
int train(Group& group, const std::string& scenario, bool is_victim) {
  for (int step = 0;; ++step) {
    report_activity("training");
    if (step == 1) say(fmt::format("training {}", getpid()));
    if (step == 3 && is_victim) misbehave(scenario);
    const at::Tensor signal = at::ones({1}, at::kInt).mul(requested_stop_signal());
    group.all_reduce(signal, Reduction::kMax);
    if (signal.item<int>() != 0) {
      say("saving");
      std::this_thread::sleep_for(300ms);
      say("saved");
      return kExitSignalBase + signal.item<int>();
    }
    std::this_thread::sleep_for(10ms);
  }
}

// Rank 0 works alone for twice the time-out.
int export_slowly(Group& group, std::chrono::seconds timeout) {
  for (int tenths = 0; group.rank() == 0 && tenths < 20; ++tenths) {
    report_activity("exporting");
    std::this_thread::sleep_for(std::chrono::milliseconds(timeout) / 10);
  }
  say(group.broadcast("exported"));
  return 0;
}

// Two threads reach each other through Gloo, but know different passwords.
int meet_impostor() {
  const GroupOptions shared = {.size = 2};
  const auto connect = [&](int rank) {
    GroupOptions own = shared;
    own.rank = rank;
    own.password = [rank](int from, int to) { return fmt::format("{}{}{}", rank, from, to); };
    try {
      connect_group(own);
    } catch (const CollectiveError& error) {
      say(fmt::format("refused {}", error.what()));
    }
  };
  const std::jthread impostor(connect, 1);
  connect(0);
  return 0;
}

int run_rank(const Topology& topology, const Arguments& arguments) {
  const std::string scenario = arguments.text("do");
  const bool is_victim = topology.rank == arguments.number("victim", -1);
  if (scenario == "start_slowly") {
    say("starting");
    std::this_thread::sleep_for(500ms);
  }
  install_stop_handlers();
  if (scenario == "never_join" && is_victim) std::this_thread::sleep_for(1h);
  if (scenario == "exit_early" && is_victim) return 7;

  const int timeout_s = arguments.number("timeout", 60);
  const JobOptions options = {
      .timeout_s = static_cast<double>(timeout_s),
      .on_failure = [](const std::string& message) { say("logged " + message); },
      .examines_backend = arguments.number("examines_backend", 0) != 0};
  return run_as_rank(topology, options, [&](Group& group) {
    if (scenario == "collectives") return run_collectives(group);
    if (scenario == "impostor") return meet_impostor();
    if (scenario == "facts") return compare_facts(group);
    if (scenario == "export") return export_slowly(group, std::chrono::seconds(timeout_s));
    if (scenario == "cores") {
      say(fmt::format("cores {} from {}", cores_for_rank(topology), allowed_cores().front()));
      if (const auto warning = pinning_warning(topology, 2)) say("warning: " + *warning);
      return 0;
    }
    return train(group, scenario, is_victim);
  });
}

int run(const std::vector<std::string>& argv) {
  Arguments arguments;
  for (const std::string& word : argv) {
    arguments.values[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  const MasterFlags master = {arguments.text("master_addr"), arguments.number("master_port", 0)};
  if (const auto topology = topology_from_environment(master))
    return run_rank(*topology, arguments);
  if (arguments.text("nproc").empty()) return run_rank(Topology(), arguments);
  return supervise_ranks({.nproc = arguments.number("nproc", 1),
                          .nnodes = arguments.number("nnodes", 1),
                          .node_rank = arguments.number("node_rank", 0),
                          .master_addr = master.addr,
                          .master_port = master.port,
                          .timeout_s = static_cast<double>(arguments.number("timeout", 60))},
                         argv);
}

}  // namespace
}  // namespace qat

int main(int argc, char** argv) {
  try {
    return qat::run({argv, argv + argc});
  } catch (const std::exception& error) {
    qat::print_error(error.what());
    return qat::kExitBadInput;
  }
}
