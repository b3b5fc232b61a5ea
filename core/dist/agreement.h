#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/dist/group.h"

namespace qat {

struct Fact {
  std::string name;
  std::string value;
};

// A collective. Nothing if all ranks have the same facts; otherwise the same text on every rank,
// such as "seed is 0 on ranks 0-2, but 1 on rank 3; ...". Names must be unique.
std::optional<std::string> find_disagreement(Group& group, const std::vector<Fact>& facts);

}  // namespace qat
