#include "core/launch/activity.h"

#include <atomic>
#include <mutex>

#include "core/base/stopwatch.h"

namespace qat {
namespace {

std::atomic<const char*> latest = "starting";
std::atomic<uint64_t> reports = 0;
std::atomic<int> waits = 0;

std::mutex account_mutex;
Stopwatch since_change;
std::map<std::string_view, double> account;

}  // namespace

void report_activity(const char* what) {
  if (latest.load(std::memory_order_relaxed) != what) {
    const std::scoped_lock lock(account_mutex);
    account[latest.exchange(what)] += since_change.lap();
  }
  reports.fetch_add(1, std::memory_order_relaxed);
}

WaitingForPeers::WaitingForPeers() { waits.fetch_add(1, std::memory_order_relaxed); }

WaitingForPeers::~WaitingForPeers() { waits.fetch_sub(1, std::memory_order_relaxed); }

Activity current_activity() { return {latest.load(), reports.load(), waits.load() > 0}; }

std::map<std::string_view, double> seconds_by_activity() {
  const std::scoped_lock lock(account_mutex);
  account[latest.load()] += since_change.lap();
  return account;
}

}  // namespace qat
