#pragma once

// The parts of the report that say which classes and images go wrong.

#include "core/report/findings.h"
#include "core/report/html.h"

namespace qat {

Html classes_section(const Score& score, const std::vector<std::string>& names);
Html mistakes_section(const Comparison& comparison);

}  // namespace qat
