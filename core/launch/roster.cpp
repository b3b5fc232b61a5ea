#include "core/launch/roster.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/launch/rank_names.h"

namespace qat {

std::vector<int> Roster::ranks_where(const auto& predicate) const {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(members_); ++rank) {
    if (predicate(rank)) ranks.push_back(rank);
  }
  return ranks;
}

std::optional<Failure> Roster::admit(const Hello& hello, double now) {
  const auto misfit = [&](const std::string& cause) {
    return Failure{kExitBadInput, blame(hello.rank, hello.host, cause)};
  };
  if (hello.world_size != std::ssize(members_) || hello.rank < 0 ||
      hello.rank >= hello.world_size) {
    return misfit(fmt::format(
        "it expects {} ranks, but rank 0 expects {}. Give every host the same --nproc and --nnodes",
        hello.world_size, members_.size()));
  }
  if (members_[hello.rank].host) {
    return misfit(
        "two processes claim this rank. Give each host its own --node-rank, and each run its own "
        "--master-port");
  }
  if (std::exchange(on_gpus_, hello.on_gpu).value_or(hello.on_gpu) != hello.on_gpu) {
    return misfit(fmt::format(
        "it runs on {}, unlike the ranks that joined before it. Give every host the same --device",
        hello.on_gpu ? "a GPU" : "the CPU"));
  }
  members_[hello.rank].host = hello.host;
  // Heartbeats start when the last rank is in.
  for (Member& member : members_) member.heard_at = now;
  progress_at_ = now;
  return std::nullopt;
}

void Roster::hear(int rank, const Heartbeat& heartbeat, double now) {
  Member& member = members_[rank];
  if (heartbeat.reports != member.latest.reports) progress_at_ = now;
  member.latest = heartbeat;
  member.heard_at = now;
}

void Roster::hear(int rank, const Done& done, double now) {
  members_[rank].exit_code = done.exit_code;
  progress_at_ = now;
}

bool Roster::all_joined() const {
  return std::ranges::all_of(members_, [](const Member& one) { return one.host.has_value(); });
}

std::optional<int> Roster::exit_code() const {
  int highest = 0;
  for (const Member& member : members_) {
    if (!member.exit_code) return std::nullopt;
    highest = std::max(highest, *member.exit_code);
  }
  return highest;
}

std::optional<Failure> Roster::find_overdue(double now) const {
  if (!all_joined()) {
    if (now < timeout_s_) return std::nullopt;
    const auto absent = ranks_where([&](int rank) { return !members_[rank].host; });
    return Failure{kExitFailure,
                   fmt::format("{}: did not join within {:g} s. Check that every host was started, "
                               "with the same --master-addr and --master-port",
                               name_ranks(absent), timeout_s_)};
  }
  const auto silent = [&](const Member& member) { return now - member.heard_at > timeout_s_; };
  if (now - progress_at_ <= timeout_s_ && std::ranges::none_of(members_, silent)) {
    return std::nullopt;
  }
  // A silent rank also stalls the rest, and either limit may be reached first.
  const auto quiet = ranks_where([&](int rank) { return is_quiet(rank, now); });
  return quiet.empty() ? explain_hang() : accuse(quiet, silence_cause(timeout_s_));
}

Failure Roster::death_of(int rank) const { return accuse({rank}, kDeathCause); }

bool Roster::is_quiet(int rank, double now) const {
  return rank >= 0 && rank < std::ssize(members_) && all_joined() &&
         now - members_[rank].heard_at > timeout_s_ / 2;
}

Failure Roster::accuse(std::vector<int> ranks, const std::string& cause) const {
  std::string message = blame(ranks[0], members_[ranks[0]].host.value_or(""), cause);
  ranks.erase(ranks.begin());
  if (!ranks.empty()) message += fmt::format(". Also affected: {}", name_ranks(ranks));
  return {kExitFailure, message};
}

Failure Roster::explain_hang() const {
  const auto stalled = [&](int rank) {
    return fmt::format("no progress for {:g} s while {}", timeout_s_,
                       members_[rank].latest.activity);
  };
  const auto stuck = ranks_where([&](int rank) {
    return !members_[rank].exit_code && !members_[rank].latest.waiting_for_peers;
  });
  if (!stuck.empty()) return accuse(stuck, stalled(stuck[0]));
  const auto done = ranks_where([&](int rank) { return members_[rank].exit_code.has_value(); });
  if (!done.empty()) return accuse(done, "finished while other ranks still wait for it");
  return accuse({0}, stalled(0) +
                         ". Every rank is waiting for the others: a GPU is stuck, or the network "
                         "between them is blocked");
}

std::string silence_cause(double timeout_s) {
  return fmt::format(
      "no sign of life for {:g} s. Its process is stopped, its host is down, or the link is cut",
      timeout_s);
}

}  // namespace qat
