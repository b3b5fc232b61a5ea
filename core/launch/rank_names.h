#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace qat {

// "rank 3" or "ranks 0-2, 5", for ranks in ascending order. A long list is cut short.
std::string name_ranks(const std::vector<int>& ranks);

// "rank 3 (node07): cause", the form of every message about a failed rank.
std::string blame(int rank, std::string_view host, std::string_view cause);

std::string this_host();

}  // namespace qat
