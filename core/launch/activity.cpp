#include "core/launch/activity.h"

#include <atomic>

namespace qat {
namespace {

std::atomic<const char*> latest = "starting";
std::atomic<uint64_t> reports = 0;
std::atomic<int> waits = 0;

}  // namespace

void report_activity(const char* what) {
  latest.store(what, std::memory_order_relaxed);
  reports.fetch_add(1, std::memory_order_relaxed);
}

WaitingForPeers::WaitingForPeers() { waits.fetch_add(1, std::memory_order_relaxed); }

WaitingForPeers::~WaitingForPeers() { waits.fetch_sub(1, std::memory_order_relaxed); }

Activity current_activity() { return {latest.load(), reports.load(), waits.load() > 0}; }

}  // namespace qat
