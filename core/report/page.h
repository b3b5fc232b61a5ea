#pragma once

// What all pages have in common.

#include <string>
#include <string_view>
#include <vector>

#include "core/report/html.h"

namespace qat {

// One file that needs no script and fetches nothing.
std::string whole_page(std::string_view title, const Html& body);

// Whether whole_page() wrote these bytes.
bool is_report_page(std::string_view bytes);

// The first `text_columns` are aligned to the left.
Html table(const char* id, const std::vector<std::string>& headings, int text_columns,
           const Html& rows);

}  // namespace qat
