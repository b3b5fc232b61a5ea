#pragma once

#include <string>
#include <string_view>

#include "core/report/side_by_side.h"

namespace qat {

std::string to_text(const RunTable& table);
std::string to_page(const RunTable& runs);

// In UTF-8 with a byte-order mark. Text that a spreadsheet would take for a formula follows a '.
std::string to_csv(const RunTable& table);
// Whether to_csv() wrote these bytes.
bool is_run_table(std::string_view bytes);

}  // namespace qat
