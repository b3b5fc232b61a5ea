#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <csignal>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

#include "core/launch/cores.h"
#include "core/launch/sockets.h"
#include "core/launch/supervisor.h"
#include "tests/dist/run.h"

namespace qat::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::EndsWith;

// The line that each of `ranks` printed, which must be the same for all.
std::string common_line(const Run& run, const std::string& prefix, int ranks) {
  const std::vector<std::string> lines = run.lines(prefix);
  REQUIRE(std::ssize(lines) == ranks);
  CHECK(lines == std::vector(ranks, lines[0]));
  return lines[0];
}

// The addresses on which a run's processes listen, in the hexadecimal of /proc/net/tcp.
std::set<std::string> listening_addresses(const Run& run) {
  std::set<std::string> sockets;
  for (const pid_t process : run.processes()) {
    for (const auto& file :
         std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", process))) {
      std::error_code closed;
      sockets.insert(std::filesystem::read_symlink(file, closed));
    }
  }
  std::set<std::string> addresses;
  for (const char* path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream table(path);
    for (std::string line; std::getline(table, line);) {
      std::istringstream row(line);
      const std::vector<std::string> cells(std::istream_iterator<std::string>(row), {});
      if (cells.at(3) == "0A" && sockets.contains(fmt::format("socket:[{}]", cells.at(9)))) {
        addresses.insert(cells[1].substr(0, cells[1].find(':')));
      }
    }
  }
  return addresses;
}

TEST_CASE("collectives give every rank the same bits, and print nothing") {
  const int ranks = GENERATE(2, 3, 4);
  Run run(fmt::format("nproc={} do=collectives", ranks));
  CHECK(run.wait() == 0);
  CHECK(run.errors().empty());
  common_line(run, "sum ", ranks);
  CHECK(std::ssize(run.lines("")) == ranks);
  CHECK(run.processes().empty());
}

TEST_CASE("one process gets the same results with and without a real backend") {
  Run plain("do=collectives");
  Run forced("do=collectives examines_backend=1");
  CHECK(plain.wait() == 0);
  CHECK(forced.wait() == 0);
  CHECK(common_line(plain, "sum ", 1) == common_line(forced, "sum ", 1));
}

TEST_CASE("two hosts join, whichever starts first") {
  const int port = free_port();
  Run second(host_arguments(1, port) + "nproc=2 do=start_slowly");
  second.await_lines("starting", 2);
  Run first(host_arguments(0, port) + "nproc=2");
  second.await_lines("training", 2);
  second.send_signal(SIGUSR1);
  CHECK(first.wait() == 128 + SIGUSR1);
  CHECK(second.wait() == 128 + SIGUSR1);
  const std::string errors = first.errors() + second.errors();
  CAPTURE(errors);
  CHECK(errors.empty());
}

TEST_CASE("all ranks name the facts on which they differ") {
  Run run("nproc=4 do=facts");
  REQUIRE(run.wait() == 0);
  CHECK(common_line(run, "same: ", 4) == "agreed");
  const std::string x40(40, 'x');
  CHECK(common_line(run, "different: ", 4) ==
        fmt::format("seed is 0 on ranks 0-1, 3, but 1 on rank 2; "
                    "files is ...{0}cat on ranks 0-1, 3, but ...{0}dog on rank 2; "
                    "weights is missing on ranks 0-1, 3, but a.pth on rank 2",
                    x40));
  CHECK_THAT(common_line(run, "many: ", 4), EndsWith("; and 92 more"));
}

TEST_CASE("a run on one host listens on loopback only, and a run of one process not at all") {
  Run pair("nproc=2");
  Run alone("");
  pair.await_lines("training", 2);
  alone.await_lines("training", 1);
  CHECK(listening_addresses(pair) == std::set<std::string>{"0100007F"});
  CHECK(listening_addresses(alone).empty());
}

TEST_CASE("the supervisor shares out the cores") {
  const std::vector<int> cores = allowed_cores();
  const int usable = cores_for_rank(Topology());
  Run run("nproc=2 do=cores");
  REQUIRE(run.wait() == 0);
  const std::vector<std::string> lines = run.lines("cores ");
  const int each = std::max(1, usable / 2);
  CHECK(std::multiset(lines.begin(), lines.end()) ==
        std::multiset{fmt::format("{} from {}", each, cores[0]),
                      fmt::format("{} from {}", each, cores[cores.size() / 2])});
  CHECK(run.lines("warning").empty());
}

TEST_CASE("a stop signal lets every rank save, and later ones change nothing") {
  const int signal = GENERATE(SIGTERM, SIGINT, SIGUSR1, SIGHUP);
  Run run("nproc=2");
  run.await_lines("training", 2);
  const pid_t rank = std::stoi(run.lines("training")[0]);
  run.send_signal(signal);
  run.await_lines("saving", 1);
  run.send_signal(SIGTERM);
  kill(rank, SIGTERM);
  CHECK(run.wait() == 128 + signal);
  CHECK(run.lines("saved").size() == 2);
  CHECK(run.errors().empty());
}

TEST_CASE("a stop signal waits for a rank that has no handlers yet") {
  Run run("nproc=2 do=start_slowly");
  run.await_lines("starting", 1);
  run.send_signal(SIGTERM);
  CHECK(run.wait() == 128 + SIGTERM);
  CHECK(run.lines("saved").size() == 2);
}

TEST_CASE("launch options are checked") {
  const auto launch = [](const LaunchOptions& options) { supervise_ranks(options, {"unused"}); };
  CHECK_THROWS_WITH(launch({.nproc = 0}), ContainsSubstring("--nproc is 0"));
  CHECK_THROWS_WITH(launch({.nnodes = 2}), ContainsSubstring("give --master-addr"));
  CHECK_THROWS_WITH(launch({.nnodes = 2, .node_rank = 2}), ContainsSubstring("--node-rank is 2"));
  CHECK_THROWS_WITH(launch({.master_port = 70000}), ContainsSubstring("port is 70000"));
  CHECK_THROWS_AS(launch({.timeout_s = 0}), InputError);
}

TEST_CASE("a port that is taken is bad input") {
  const FileDescriptor taken = listen_on({kLoopback, 0});
  Run run(fmt::format("nproc=2 master_port={}", local_endpoint(taken).port));
  CHECK(run.wait() == kExitBadInput);
  CHECK_THAT(run.errors(), ContainsSubstring("Choose another --master-port"));
}

}  // namespace
}  // namespace qat::testing
