#pragma once

#include <string>
#include <string_view>

#include "core/report/findings.h"

namespace qat {

// One file, with no script and nothing to fetch.
std::string report_page(const Findings& findings);

}  // namespace qat
