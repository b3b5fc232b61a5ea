#pragma once

#include <cstdint>
#include <map>
#include <string_view>

namespace qat {

// Counts as progress, and says what this rank does next. `what` must be a static string that fits
// after "while", such as "reading images". A run in which no rank calls this for the length of the
// time-out has hung.
void report_activity(const char* what);

// Marks a wait that another rank could be holding up, so that a hang is not blamed on this one.
class WaitingForPeers {
 public:
  WaitingForPeers();
  WaitingForPeers(const WaitingForPeers&) = delete;
  WaitingForPeers& operator=(const WaitingForPeers&) = delete;
  ~WaitingForPeers();
};

struct Activity {
  const char* what;
  uint64_t reports;
  bool waiting_for_peers;
};

Activity current_activity();

// All of this process's time so far. An activity lasts until the next is reported.
std::map<std::string_view, double> seconds_by_activity();

}  // namespace qat
