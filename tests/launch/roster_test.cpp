#include "core/launch/roster.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/error.h"
#include "core/launch/rank_names.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::EndsWith;
using Catch::Matchers::StartsWith;

constexpr double kTimeoutS = 10;

Roster roster_of(int world_size, int joined) {
  Roster roster(world_size, kTimeoutS);
  for (int rank = 0; rank < joined; ++rank) {
    REQUIRE_FALSE(roster.admit({rank, world_size, fmt::format("node{}", rank / 2)}, 0));
  }
  return roster;
}

std::string overdue_at(const Roster& roster, double now) {
  return roster.find_overdue(now).value_or(Failure{}).message;
}

TEST_CASE("the ranks that are absent at the time-out are listed") {
  const Roster roster = roster_of(8, 4);
  CHECK(overdue_at(roster, 9).empty());
  CHECK_THAT(overdue_at(roster, 11), StartsWith("ranks 4-7: did not join within 10 s"));
}

TEST_CASE("a rank on a GPU cannot join ranks on CPUs") {
  const Failure failure = roster_of(4, 2).admit({2, 4, "other", "", true}, 0).value_or(Failure{});
  CHECK(failure.exit_code == kExitBadInput);
  CHECK_THAT(failure.message, StartsWith("rank 2 (other): it runs on a GPU"));
}

TEST_CASE("a rank cannot be claimed twice") {
  const Failure failure = roster_of(4, 2).admit({1, 4, "other"}, 0).value_or(Failure{});
  CHECK(failure.exit_code == kExitBadInput);
  CHECK_THAT(failure.message, StartsWith("rank 1 (other): two processes claim this rank"));
}

TEST_CASE("silent ranks are blamed even when the hang they cause is overdue first") {
  Roster roster = roster_of(4, 4);
  for (int rank = 0; rank < 4; ++rank) roster.hear(rank, {0, rank != 0, "x"}, rank < 2 ? 10 : 1);
  CHECK_THAT(overdue_at(roster, 10.5),
             StartsWith("rank 2 (node1): no sign of life") && EndsWith("Also affected: rank 3"));
}

TEST_CASE("a hang in which no rank is busy says so") {
  Roster roster = roster_of(2, 2);
  for (int rank = 0; rank < 2; ++rank) roster.hear(rank, {0, true, "training"}, 15);
  CHECK_THAT(overdue_at(roster, 15), ContainsSubstring("Every rank is waiting for the others"));
  roster.hear(1, Done{0}, 4);
  CHECK(overdue_at(roster, 15) == "rank 1 (node0): finished while other ranks still wait for it");
}

TEST_CASE("the run's exit code is the highest of its ranks'") {
  Roster roster = roster_of(2, 2);
  roster.hear(0, Done{143}, 1);
  CHECK_FALSE(roster.exit_code());
  roster.hear(1, Done{0}, 1);
  CHECK(roster.exit_code() == 143);
}

TEST_CASE("lists of ranks stay short") {
  CHECK(name_ranks({3}) == "rank 3");
  CHECK(name_ranks({0, 1, 2, 5}) == "ranks 0-2, 5");
  CHECK(name_ranks({0, 2, 4, 6, 8, 10, 12, 14, 16, 18}) ==
        "ranks 0, 2, 4, 6, 8, 10, 12, 14 and 2 more");
}

}  // namespace
}  // namespace qat
