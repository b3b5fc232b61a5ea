#include "data/label_file.h"

#include <algorithm>

#include "data/class_list.h"
#include "data/listing.h"
#include "data/text_file.h"

namespace qat {
namespace {

constexpr std::string_view kColumnSeparators = "\t,;";

// Takes a field of `length`, or a quoted one, from the start of `rest`.
std::string take_field(std::string_view& rest, size_t length) {
  if (!rest.starts_with('"')) {
    const std::string_view field = rest.substr(0, length);
    rest.remove_prefix(field.size());
    return std::string(trimmed(field));
  }
  std::string field;
  for (rest.remove_prefix(1); !rest.empty(); rest.remove_prefix(1)) {
    if (rest.starts_with('"')) {
      rest.remove_prefix(1);
      if (!rest.starts_with('"')) break;
    }
    field += rest.front();
  }
  return field;
}

// A path may hold any separator, so its extension is the surest sign of its end.
size_t name_length(std::string_view line) {
  for (size_t end = 0; end <= line.size(); ++end) {
    const bool at_boundary = end == line.size() || line[end] == ' ' || line[end] == '\t' ||
                             line[end] == ',' || line[end] == ';';
    if (at_boundary && has_image_extension(line.substr(0, end))) return end;
  }
  const size_t column = line.find_first_of(kColumnSeparators);
  return column != std::string_view::npos ? column : line.rfind(' ');
}

LabelRow parse_row(std::string_view line, int64_t number) {
  LabelRow row = {.name = take_field(line, name_length(line)), .line = number};
  std::ranges::replace(row.name, '\\', '/');
  if (row.name.starts_with("./")) row.name.erase(0, 2);

  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  size_t length = std::string_view::npos;
  if (!line.empty() && kColumnSeparators.find(line.front()) != std::string_view::npos) {
    const char separator = line.front();
    line = trimmed(line.substr(1));
    length = line.find(separator);
  }
  row.label = class_name_in(take_field(line, length));
  return row;
}

}  // namespace

void for_each_row(const std::filesystem::path& file, const std::function<void(LabelRow&)>& visit) {
  for_each_line(file, [&](std::string_view line, int64_t number) {
    LabelRow row = parse_row(line, number);
    visit(row);
  });
}

}  // namespace qat
