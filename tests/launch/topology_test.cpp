#include "core/launch/topology.h"

#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/error.h"
#include "core/launch/slurm.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;

const Environment kTorchrun = {{"RANK", "5"},           {"WORLD_SIZE", "8"},
                               {"LOCAL_RANK", "1"},     {"LOCAL_WORLD_SIZE", "4"},
                               {"MASTER_ADDR", "head"}, {"MASTER_PORT", "1234"}};
const Environment kOpenMpi = {{"OMPI_COMM_WORLD_RANK", "1"},
                              {"OMPI_COMM_WORLD_SIZE", "2"},
                              {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
                              {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}};
const Environment kBatchScript = {{"SLURM_JOB_ID", "77"},
                                  {"SLURM_PROCID", "0"},
                                  {"SLURM_NTASKS", "11"},
                                  {"SLURM_TASKS_PER_NODE", "4(x2),3"}};

Environment with(Environment base, Environment changes) {
  changes.merge(base);
  return changes;
}

const Environment kSrun = with(kBatchScript, {{"SLURM_PROCID", "9"},
                                              {"SLURM_LOCALID", "1"},
                                              {"SLURM_NODEID", "2"},
                                              {"SLURM_STEP_ID", "0"},
                                              {"SLURM_STEP_NODELIST", "127.0.0.[7-8,21]"},
                                              {"PMI_RANK", "9"}});

Topology read(const Environment& environment, const MasterFlags& flags = {}) {
  const std::optional<Topology> topology = topology_from_environment(flags, environment);
  REQUIRE(topology);
  return topology.value_or(Topology());
}

std::string place(const Topology& topology) {
  return fmt::format("{}/{} {}/{} {}", topology.rank, topology.world_size, topology.local_rank,
                     topology.local_size, topology.master_addr);
}

TEST_CASE("a shell or a batch script is not a launch") {
  CHECK_FALSE(topology_from_environment({}, {}));
  CHECK_FALSE(topology_from_environment({}, kBatchScript));
}

TEST_CASE("in the shell of a step, only its own task is launched") {
  const Environment shell = with(kSrun, {{"SLURM_PTY_PORT", "40001"}});
  CHECK_FALSE(topology_from_environment({}, shell));
  CHECK(read(with(shell, {{"SLURM_TASK_PID", std::to_string(getpid())}})).rank == 9);
}

TEST_CASE("each launcher's variables are read") {
  CHECK(place(read(kTorchrun)) == "5/8 1/4 head");
  CHECK(place(read(kOpenMpi)) == "1/2 1/2 127.0.0.1");
  CHECK(place(read(kSrun)) == "9/11 1/3 127.0.0.7");
  CHECK(place(read({{"PMI_RANK", "2"},
                    {"PMI_SIZE", "3"},
                    {"MPI_LOCALRANKID", "2"},
                    {"MPI_LOCALNRANKS", "3"}})) == "2/3 2/3 127.0.0.1");
  CHECK(place(read({{"RANK", "1"}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "a"}})) == "1/2 0/1 a");
}

TEST_CASE("the inner launcher wins") {
  CHECK(read(with(kSrun, kOpenMpi)).launcher == Launcher::kOpenMpi);
  CHECK(read(with(kSrun, kTorchrun)).launcher == Launcher::kTorchrun);
  const Topology given = {3, 4, 1, 2, "first", 4321};
  CHECK(place(read(with(kTorchrun, supervised_environment(given)))) == place(given));
}

TEST_CASE("flags override the environment") {
  CHECK(read(kTorchrun).master_port == 1234);
  const Topology topology = read(kTorchrun, {"other", 99});
  CHECK(topology.master_addr == "other");
  CHECK(topology.master_port == 99);
}

TEST_CASE("torchrun's store is used under a new key after each restart") {
  const Environment agent = with(kTorchrun, {{"TORCHELASTIC_USE_AGENT_STORE", "True"}});
  CHECK(read(kTorchrun).agent_store_key.empty());
  CHECK_FALSE(read(agent).agent_store_key.empty());
  CHECK(read(agent).agent_store_key !=
        read(with(agent, {{"TORCHELASTIC_RESTART_COUNT", "1"}})).agent_store_key);
  CHECK(read(agent, {.port = 99}).agent_store_key.empty());
}

TEST_CASE("jobs that may share a host get different ports") {
  CHECK(read(with(kOpenMpi, {{"PMIX_NAMESPACE", "prterun-a-100@1"}})).master_port !=
        read(with(kOpenMpi, {{"PMIX_NAMESPACE", "prterun-a-101@1"}})).master_port);
  const int port = read(kSrun).master_port;
  CHECK(read(with(kSrun, {{"SLURM_JOB_ID", "78"}})).master_port != port);
  CHECK(read(with(kSrun, {{"SLURM_STEP_ID", "1"}})).master_port != port);
  CHECK(read(with(kSrun, {{"SLURM_PROCID", "1"}, {"SLURM_NODEID", "0"}})).master_port == port);
}

TEST_CASE("several hosts need a master") {
  const Environment spread = with(kOpenMpi, {{"OMPI_COMM_WORLD_SIZE", "4"}});
  CHECK_THROWS_AS(read(spread), InputError);
  CHECK_THROWS_WITH(read(spread), ContainsSubstring("--master-addr"));
  CHECK(read(spread, {.addr = "head"}).master_port == kDefaultMasterPort);
}

TEST_CASE("variables that make no sense are named") {
  CHECK_THROWS_WITH(read(with(kTorchrun, {{"RANK", "1x"}})), ContainsSubstring("RANK is '1x'"));
  CHECK_THROWS_WITH(read(with(kTorchrun, {{"RANK", "8"}})), ContainsSubstring("rank 8 of 8"));
  CHECK_THROWS_WITH(read(with(kTorchrun, {{"MASTER_PORT", "70000"}})), ContainsSubstring("70000"));
  CHECK_THROWS_WITH(read({{"OMPI_COMM_WORLD_RANK", "0"}}), ContainsSubstring("WORLD_SIZE"));
  CHECK_THROWS_WITH(read(with(kSrun, {{"SLURM_NODEID", "3"}})), ContainsSubstring("node 3"));
}

TEST_CASE("Slurm's lists are expanded") {
  CHECK(first_slurm_host("a,b") == "a");
  CHECK(first_slurm_host("node[001,007-015],host2") == "node001");
  CHECK(first_slurm_host("login,node[1-2]") == "login");
  CHECK(first_slurm_host("rack[2-3]-n[08-09].ib") == "rack2-n08.ib");
  CHECK(slurm_tasks_on_node("4(x2),3", 1) == 4);
  CHECK(slurm_tasks_on_node("4(x2),3", 2) == 3);
  CHECK_FALSE(slurm_tasks_on_node("", 0));
}

}  // namespace
}  // namespace qat
