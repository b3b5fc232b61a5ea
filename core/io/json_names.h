#pragma once

// Enumerations by name. Each array of names is in the order of its enumeration.

#include <algorithm>
#include <array>
#include <string>

#include "core/base/error.h"

namespace qat {

template <class Enum, class Name, size_t kCount>
Name name_in(const std::array<Name, kCount>& names, Enum value) {
  return names.at(static_cast<size_t>(value));
}

template <class Enum, class Name, size_t kCount>
Enum value_in(const std::array<Name, kCount>& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw InputError("'{}' is unknown", name);
  return static_cast<Enum>(found - names.begin());
}

}  // namespace qat
