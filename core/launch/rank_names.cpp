#include "core/launch/rank_names.h"

#include <fmt/format.h>
#include <sys/utsname.h>

namespace qat {
namespace {

constexpr int kMostRuns = 8;

}  // namespace

std::string name_ranks(const std::vector<int>& ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  size_t first = 0;
  for (int run = 0; first < ranks.size() && run < kMostRuns; ++run) {
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += fmt::format("{}{}", run > 0 ? ", " : "", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
    first = last + 1;
  }
  if (first < ranks.size()) text += fmt::format(" and {} more", ranks.size() - first);
  return text;
}

std::string blame(int rank, std::string_view host, std::string_view cause) {
  return fmt::format("rank {} ({}): {}", rank, host, cause);
}

std::string this_host() {
  utsname system = {};
  uname(&system);
  return system.nodename;
}

}  // namespace qat
