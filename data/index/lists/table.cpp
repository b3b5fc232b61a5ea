#include "data/index/lists/table.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/index/listing.h"
#include "data/index/lists/column_names.h"

namespace qat {
namespace {

constexpr int kMaxLinesAboveHeader = 20;

bool is_separator(char c) { return kSeparators.find(c) != std::string_view::npos; }

// A path may hold any separator, so its extension is the surest sign of its end.
size_t name_length(std::string_view line) {
  if (line.starts_with('"')) {
    size_t quote = line.find('"', 1);
    while (quote < line.size() && line.substr(quote).starts_with("\"\"")) {
      quote = line.find('"', quote + 2);
    }
    if (quote < line.size()) return quote + 1;
  }
  for (size_t end = 0; end <= line.size(); ++end) {
    const bool at_boundary = end == line.size() || line[end] == ' ' || is_separator(line[end]);
    if (at_boundary && has_image_extension(line.substr(0, end))) return end;
  }
  const size_t column = line.find_first_of(kSeparators);
  return std::min(column != std::string_view::npos ? column : line.rfind(' '), line.size());
}

// For a line that starts with its image, as people type them. A class may hold spaces.
Cells split_after_image(std::string_view line) {
  line = trim(line);
  const size_t length = name_length(line);
  Cells cells = first_record(line.substr(0, length), '\0');
  cells.resize(1);
  line.remove_prefix(std::min(line.find_first_not_of(' ', length), line.size()));
  char separator = line.find_first_not_of("0123456789. ") == std::string_view::npos ? ' ' : '\0';
  if (!line.empty() && is_separator(line.front())) {
    separator = line.front();
    line = trim(line.substr(1));
  }
  std::ranges::move(first_record(line, separator), std::back_inserter(cells));
  return cells;
}

// The separator that makes several cells of the first record in `text`, of which one passes a test:
// the earliest test that any passes. Else a space.
char separator_of(std::string_view text, std::initializer_list<ImageTest> tests) {
  for (const ImageTest& test : tests) {
    for (const char separator : kSeparators) {
      const Cells cells = first_record(text, separator);
      if (cells.size() > 1 && std::ranges::any_of(cells, test)) return separator;
    }
  }
  return ' ';
}

bool any_has_extension(const Cells& cells) {
  return std::ranges::any_of(cells, has_image_extension);
}

}  // namespace

Table::Table(std::filesystem::path file, const ImageTest& is_there)
    : file_(std::move(file)), text_(read_text(file_)), rows_(text_) {
  const ImageTest is_image = [&](const std::string& cell) {
    return has_image_extension(cell) || is_there(cell);
  };
  const ImageTest is_surely_image = [&](const std::string& cell) {
    return has_image_extension(cell) && is_there(cell);
  };
  LineCursor sample = rows_;
  bool has_image = false;
  for (LineCursor at = rows_; !at.at_end() && !has_image; at.next()) {
    sample = at;
    separator_ = separator_of(at.rest(), {is_surely_image, has_image_extension, is_there});
    has_image = separator_ != ' ' || is_image(split_after_image(at.line()).front());
  }
  if (!has_image) separator_ = separator_of(sample.rest(), {[](const auto&) { return true; }});
  sample_ = first_record(sample.rest(), separator_);
  find_header(sample, has_image);
  if (any_has_extension(sample_)) rows_ = sample;
  if (!header_.empty()) return;

  const Cells loose = split_after_image(sample.line());
  const bool image_comes_later = separator_ != ' ' && any_has_extension(sample_) &&
                                 !has_image_extension(sample_.front()) && !is_there(loose.front());
  if (!image_comes_later) {
    separator_ = 0;
    sample_ = loose;
  }
  // Lines above the first image are a title, unless that line is a lone word, since the file may
  // then hold only labels.
  if (has_image && (sample_.size() > 1 || any_has_extension(sample_))) rows_ = sample;
}

// The line above `sample` with most of the usual names, or else one that looks like a header.
void Table::find_header(const LineCursor& sample, bool has_image) {
  const bool has_extensions = any_has_extension(sample_);
  int64_t most = 0;
  LineCursor at = rows_;
  const int64_t last = has_image ? sample.number() - 1 : sample.number();
  for (int above = 0; above <= kMaxLinesAboveHeader && !at.at_end() && at.number() <= last;
       ++above) {
    Cells cells = first_record(at.line(), separator_);
    at.next();
    if (separator_ == ' ' && cells.size() != sample_.size()) continue;
    if (cells.size() == 1 && (sample_.size() > 1 || above > 0)) continue;
    const int64_t usual = std::ranges::count_if(
        cells, [](const std::string& cell) { return column_kind(cell) != ColumnKind::kUnknown; });
    const bool is_in_place = has_extensions ? at.number() == sample.number() : above == 0;
    const bool fills_row = cells.size() > 1 && cells.size() >= sample_.size();
    const int64_t score = 2 * usual + (has_image && is_in_place && fills_row ? 1 : 0);
    if (score < std::max<int64_t>(most, 1)) continue;
    most = score;
    header_ = std::move(cells);
    rows_ = at;
  }
}

void Table::for_each_row(const std::function<void(const Cells&, int64_t line)>& visit) const {
  for (LineCursor at = rows_; !at.at_end();) {
    std::string_view rest = at.rest();
    Cells cells = separator_ == 0 ? Cells() : take_record(rest, separator_);
    const bool fits = separator_ == ' ' ? cells.size() == header_.size()
                                        : header_.empty() || cells.size() <= header_.size();
    if (!fits && header_.size() > 2) {
      throw InputError(
          "{}:{}: this row has {} cells and the header has {}. Put quotes around a cell that holds "
          "the separator",
          file_.string(), at.number(), cells.size(), header_.size());
    }
    const bool is_parted_otherwise = separator_ == ' ' ? !fits : cells.size() <= 1;
    if (is_parted_otherwise && header_.size() <= 2) {
      cells = split_after_image(at.line());
      rest = at.rest().substr(at.line().size());
    }
    // Files that were joined repeat their header.
    if (cells != header_) visit(cells, at.number());
    at.move_to(rest);
  }
}

}  // namespace qat
