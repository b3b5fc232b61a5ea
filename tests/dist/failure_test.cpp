#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <csignal>
#include <deque>

#include "core/launch/rank_names.h"
#include "tests/dist/run.h"

namespace qat::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

// Long enough for the ranks to load libtorch on a busy machine. Scenarios without it have a
// time-out so long that they pass only if the failure is noticed at once.
constexpr const char* kShortTimeout = " timeout=3";
constexpr const char* kLongTimeout = " timeout=600";

void check_one_message(const std::string& errors, const std::string& start) {
  CHECK_THAT(errors, StartsWith("error: " + start));
  CHECK(std::ranges::count(errors, '\n') == 1);
}

void check_failed(Run& run, int exit_code, const std::string& start) {
  CHECK(run.wait() == exit_code);
  check_one_message(run.errors(), start);
  CHECK(run.processes().empty());
}

std::string rank_here(int rank, const std::string& cause) {
  return blame(rank, this_host(), cause);
}

TEST_CASE("an error in a run of one process is printed plainly") {
  Run run(fmt::format("{} do=bad_input victim=0", GENERATE("", "nproc=1")));
  CHECK(run.wait() == kExitBadInput);
  CHECK(run.errors() == "error: a.jpg: not an image\n");
  CHECK(run.lines("logged ") == std::vector<std::string>{"a.jpg: not an image"});
}

TEST_CASE("an error on one rank ends all, and each can log it") {
  const int victim = GENERATE(0, 2);
  Run run(fmt::format("nproc=3 do=bad_input victim={}{}", victim, kLongTimeout));
  const std::string message = rank_here(victim, "a.jpg: not an image");
  check_failed(run, kExitBadInput, message);
  CHECK(run.lines("logged ") == std::vector(3, message));
}

TEST_CASE("an error from libtorch comes without its stack trace") {
  Run run(fmt::format("nproc=2 do=torch_error victim=1{}", kLongTimeout));
  check_failed(run, kExitFailure, rank_here(1, "shapes differ\n"));
}

TEST_CASE("a rank that dies is named on both hosts, and the same port works again at once") {
  const int port = free_port();
  for (const int victim : {0, 3}) {
    const std::string common = fmt::format("nproc=2 do=die victim={}{}", victim, kLongTimeout);
    Run first(host_arguments(0, port) + common);
    Run second(host_arguments(1, port) + common);
    check_failed(victim == 0 ? first : second, kExitFailure,
                 rank_here(victim, "killed by SIGKILL"));
    check_failed(victim == 0 ? second : first, kExitFailure,
                 rank_here(victim, "its process ended"));
  }
}

TEST_CASE("a stopped rank is named and killed") {
  Run zero(fmt::format("nproc=2 do=freeze victim=0{}", kShortTimeout));
  zero.await_lines("training", 2);
  Run one(fmt::format("nproc=2 do=freeze victim=1{}", kShortTimeout));
  check_failed(zero, kExitFailure, rank_here(0, "no sign of life for 3 s"));
  check_failed(one, kExitFailure, rank_here(1, "no sign of life for 3 s"));
}

TEST_CASE("a stopped rank that is alone on its host is ended too") {
  const int port = free_port();
  const std::string common = fmt::format("nproc=1 do=freeze victim=1{}", kShortTimeout);
  Run first(host_arguments(0, port) + common);
  Run second(host_arguments(1, port) + common);
  check_failed(first, kExitFailure, rank_here(1, "no sign of life"));
  check_failed(second, kExitFailure, rank_here(1, "its process was stopped"));
}

TEST_CASE("a hang is blamed on the rank that is not waiting for the others") {
  Run zero(fmt::format("nproc=2 do=hang victim=0{}", kShortTimeout));
  zero.await_lines("training", 2);
  Run one(fmt::format("nproc=2 do=hang victim=1{}", kShortTimeout));
  check_failed(zero, kExitFailure, rank_here(0, "no progress for 3 s while reading images\n"));
  check_failed(one, kExitFailure, rank_here(1, "no progress for 3 s while reading images\n"));
}

TEST_CASE("waiting for a rank that makes progress is no hang") {
  Run run(fmt::format("nproc=2 do=export{}", kShortTimeout));
  CHECK(run.wait() == 0);
  CHECK(run.lines("exported").size() == 2);
}

TEST_CASE("a rank that never joins is named") {
  Run zero(fmt::format("nproc=2 do=never_join victim=0{}", kShortTimeout));
  Run one(fmt::format("nproc=2 do=never_join victim=1{}", kShortTimeout));
  check_failed(zero, kExitFailure, "rank 0 (127.0.0.1): did not answer on port");
  check_failed(one, kExitFailure, "rank 1: did not join within 3 s");
}

TEST_CASE("a rank that exits before joining ends the run") {
  Run run(fmt::format("nproc=2 do=exit_early victim=1{}", kLongTimeout));
  check_failed(run, kExitFailure, rank_here(1, "exited with code 7"));
}

TEST_CASE("a stop signal ends the wait for a missing host") {
  Run first(host_arguments(0, free_port()) + "nproc=1 do=start_slowly" + kLongTimeout);
  Run second(host_arguments(1, free_port()) + "nproc=1 do=start_slowly" + kLongTimeout);
  for (const Run* run : {&first, &second}) {
    run->await_lines("starting", 1);
    run->send_signal(SIGINT);
  }
  check_failed(first, 128 + SIGINT, rank_here(0, "stopped by SIGINT before all ranks had joined"));
  check_failed(second, 128 + SIGINT, rank_here(1, "stopped by SIGINT before all ranks had joined"));
}

TEST_CASE("hosts with different numbers of ranks are bad input") {
  const int port = free_port();
  Run first(host_arguments(0, port) + "nproc=2" + kLongTimeout);
  Run second(host_arguments(1, port) + "nproc=1" + kLongTimeout);
  for (Run* run : {&first, &second}) {
    check_failed(*run, kExitBadInput, rank_here(1, "it expects 2 ranks, but rank 0 expects 4"));
    CHECK_THAT(run->errors(), ContainsSubstring("same --nproc"));
  }
}

TEST_CASE("without a supervisor, one rank prints and all exit alike") {
  const auto [scenario, victim, exit_code, cause] =
      GENERATE(table<std::string, int, int, std::string>({{"bad_input", 1, 2, "a.jpg"},
                                                          {"die", 0, 1, "its process ended"},
                                                          {"die", 2, 1, "its process ended"}}));
  const int port = free_port();
  std::deque<Run> ranks;
  for (int rank = 0; rank < 3; ++rank) {
    ranks.emplace_back(fmt::format("do={} victim={}{}", scenario, victim, kLongTimeout),
                       mpi_environment(rank, 3, port));
  }
  std::string errors;
  for (int rank = 0; rank < 3; ++rank) {
    CHECK(ranks[rank].wait() == (rank == victim && scenario == "die" ? -SIGKILL : exit_code));
    errors += ranks[rank].errors();
  }
  check_one_message(errors, rank_here(victim, cause));
}

TEST_CASE("no rank survives a supervisor that is killed") {
  Run run("nproc=2");
  run.await_lines("training", 2);
  REQUIRE(run.processes().size() == 3);
  run.send_signal(SIGKILL);
  CHECK(run.wait() == -SIGKILL);
  CHECK_NOTHROW(run.await_empty_group());
}

}  // namespace
}  // namespace qat::testing
