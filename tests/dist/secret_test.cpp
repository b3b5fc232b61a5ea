#include "core/launch/secret.h"

#include <sys/stat.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <deque>

#include "core/base/error.h"
#include "core/base/files.h"
#include "tests/dist/run.h"

namespace qat::testing {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;

constexpr const char* kFileName = ".qat-train-secret";

Environment at_home(const fs::path& home, Environment environment = {}) {
  environment.merge(Environment{{"HOME", home.string()}, {kSecretVariable, ""}});
  return environment;
}

void write_secret(const fs::path& home, const std::string& text, mode_t mode) {
  write_file_atomically(home / kFileName, text);
  REQUIRE(chmod((home / kFileName).c_str(), mode) == 0);
}

TEST_CASE("a proof is the HMAC-SHA256 of RFC 4231, and nothing less is accepted") {
  const Secret secret("Jefe");
  const std::string claim = "what do ya want for nothing?";
  const std::string proof = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
  CHECK(secret.accepts(proof, claim));
  CHECK(!secret.accepts(proof.substr(0, 32), claim));
  CHECK(!secret.accepts("", claim));
}

TEST_CASE("ranks that race for a secret share one file, which is closed to others") {
  const TemporaryFolder home;
  const int port = free_port();
  std::deque<Run> ranks;
  for (int rank = 0; rank < 3; ++rank) {
    ranks.emplace_back("do=facts", at_home(home.path(), mpi_environment(rank, 3, port)));
  }
  for (Run& rank : ranks) CHECK(rank.wait() == 0);
  CHECK(std::distance(fs::directory_iterator(home.path()), {}) == 1);
  CHECK(fs::status(home / kFileName).permissions() ==
        (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(read_file(home / kFileName).size() > 64);
}

TEST_CASE("a supervisor with all the ranks needs no file") {
  const TemporaryFolder home;
  CHECK(Run("nproc=2 do=facts", at_home(home.path())).wait() == 0);
  CHECK(fs::is_empty(home.path()));
}

TEST_CASE("the variable comes before the file, and agrees with one from any editor") {
  const TemporaryFolder first_home;
  const TemporaryFolder second_home;
  write_secret(first_home.path(), "\xef\xbb\xbfopen sesame\r\n", 0400);
  write_secret(second_home.path(), "another", 0600);
  const int port = free_port();
  Run first(host_arguments(0, port) + "nproc=1 do=facts", at_home(first_home.path()));
  Run second(host_arguments(1, port) + "nproc=1 do=facts",
             at_home(second_home.path(), {{kSecretVariable, "open sesame"}}));
  CHECK(first.wait() == 0);
  CHECK(second.wait() == 0);
}

TEST_CASE("a secret that others can read, that is empty or that cannot be made is refused") {
  const TemporaryFolder folder;
  fs::path home = folder.path();
  const std::string cause = GENERATE("closed to others", "is empty", "cannot make");
  if (cause == "closed to others") write_secret(home, "open sesame", 0640);
  if (cause == "is empty") write_secret(home, "\n", 0600);
  if (cause == "cannot make") home /= "missing";
  Run run(host_arguments(0, free_port()) + "nproc=1", at_home(home));
  CHECK(run.wait() == kExitBadInput);
  CHECK_THAT(run.errors(), ContainsSubstring((home / kFileName).string()) &&
                               ContainsSubstring(cause) && ContainsSubstring(kSecretVariable));
}

TEST_CASE("a rank with another secret is told the remedy, and the run waits for the right one") {
  const int port = free_port();
  Run first(host_arguments(0, port) + "nproc=1 do=facts");
  Run wrong(host_arguments(1, port) + "nproc=1 do=facts", {{kSecretVariable, "a guess"}});
  CHECK(wrong.wait() == kExitBadInput);
  CHECK_THAT(wrong.errors(), ContainsSubstring("Set QAT_JOB_SECRET to the same value") &&
                                 !ContainsSubstring("a guess"));
  CHECK(Run(host_arguments(1, port) + "nproc=1 do=facts").wait() == 0);
  CHECK(first.wait() == 0);
  CHECK(first.errors().empty());
}

TEST_CASE("a caller that gets into a rank's place in Gloo is found out before any data moves") {
  Run run("do=impostor");
  CHECK(run.wait() == 0);
  const std::vector<std::string> refusals = run.lines("refused ");
  REQUIRE(refusals.size() == 2);
  CHECK_THAT(refusals[0], ContainsSubstring("a stranger has taken a rank's place"));
}

}  // namespace
}  // namespace qat::testing
