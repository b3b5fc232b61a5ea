#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/launch/messages.h"

namespace qat {

// What is known of every rank, and the judgement of who is to blame. Times are in seconds since
// the roster was made.
class Roster {
 public:
  Roster(int world_size, double timeout_s) : members_(world_size), timeout_s_(timeout_s) {}

  // A failure if the newcomer does not fit this run.
  std::optional<Failure> admit(const Hello& hello, double now);
  void hear(int rank, const Heartbeat& heartbeat, double now);
  void hear(int rank, const Done& done, double now);

  [[nodiscard]] bool all_joined() const;
  // The run's exit code, once every rank is done.
  [[nodiscard]] std::optional<int> exit_code() const;

  // A failure if some ranks never joined, one fell silent, or none makes progress.
  [[nodiscard]] std::optional<Failure> find_overdue(double now) const;
  [[nodiscard]] Failure death_of(int rank) const;
  // Whether `rank` has missed so many heartbeats that nothing can be expected of it.
  [[nodiscard]] bool is_quiet(int rank, double now) const;

 private:
  struct Member {
    std::optional<std::string> host;  // Once it has joined.
    Heartbeat latest;
    double heard_at = 0;
    std::optional<int> exit_code;
  };

  [[nodiscard]] std::vector<int> ranks_where(const auto& predicate) const;
  [[nodiscard]] Failure accuse(std::vector<int> ranks, const std::string& cause) const;
  [[nodiscard]] Failure explain_hang() const;

  std::vector<Member> members_;
  double timeout_s_;
  double progress_at_ = 0;
  std::optional<bool> on_gpus_;  // As the first rank to join is.
};

// The causes given for a rank whose connection closed, and for one that fell silent.
inline constexpr const char* kDeathCause =
    "its process ended without warning. It crashed or was killed, perhaps for lack of memory";
std::string silence_cause(double timeout_s);

}  // namespace qat
