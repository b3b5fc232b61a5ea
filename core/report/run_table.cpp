#include "core/report/run_table.h"

#include <absl/strings/str_replace.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/report/page.h"

namespace qat {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string csv_line(const std::vector<std::string>& cells) {
  std::string line;
  for (const std::string& cell : cells) {
    std::string text = printable(cell);
    if (trim(text).find_first_of("=+-@") == 0) text.insert(0, "'");
    // A spreadsheet of another locale splits at semicolons.
    if (text.find_first_of(",;\"") != std::string::npos)
      text = '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
    line += text + ',';
  }
  line.back() = '\r';
  return line + '\n';
}

}  // namespace

std::string to_text(const RunTable& table) {
  std::vector<RunTable::Row> rows = {{table.headings}};
  rows.insert(rows.end(), table.rows.begin(), table.rows.end());
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < table.headings.size(); ++column) {
    size_t width = 0;
    for (const RunTable::Row& row : rows) width = std::max(width, row.cells[column].size());
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::string cell = printable(rows[i].cells[column]);
      lines[i] += column < table.text_columns ? fmt::format("{:<{}}  ", cell, width)
                                              : fmt::format("{:>{}}  ", cell, width);
    }
  }
  std::string text;
  for (const std::string& line : lines)
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string to_page(const RunTable& runs) {
  Html rows;
  for (const RunTable::Row& row : runs.rows) {
    rows += row.is_over_seeds ? Html(R"(<tr class="seeds">)") : Html("<tr>");
    for (size_t column = 0; column < row.cells.size(); ++column) {
      rows += column < runs.text_columns ? Html(R"(<td class="text">{})", row.cells[column])
                                         : Html("<td>{}", row.cells[column]);
    }
  }
  return whole_page(
      "Runs side by side",
      Html(
          R"({}<p class="note">The keys are those in which the runs differ. Top-1 is in percent, on each )"
          "run's own validation images. Latency is the median for one image on one CPU thread of "
          "this host, "
          "and is left out where the target's runtime is not here.",
          table("runs", runs.headings, static_cast<int>(runs.text_columns), rows)));
}

std::string to_csv(const RunTable& table) {
  std::string text = std::string(kByteOrderMark) + csv_line(table.headings);
  for (const RunTable::Row& row : table.rows) text += csv_line(row.cells);
  return text;
}

bool is_run_table(std::string_view bytes) {
  return bytes.starts_with(std::string(kByteOrderMark) + "run,") &&
         bytes.substr(0, bytes.find('\r')).ends_with(",latency_ms");
}

}  // namespace qat
