#include "data/text_file.h"

#include <algorithm>
#include <string>

#include "core/base/error.h"
#include "core/base/files.h"

namespace qat {
namespace {

// Empty if `bytes` are not UTF-16 after all.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units(bytes.size() / 2, u'\0');
  for (size_t at = 0; at < units.size(); ++at) {
    const auto high = static_cast<uint8_t>(bytes[2 * at + (big_endian ? 0 : 1)]);
    const auto low = static_cast<uint8_t>(bytes[2 * at + (big_endian ? 1 : 0)]);
    units[at] = static_cast<char16_t>(high * 256 + low);
  }
  try {
    // The standard library's one conversion that is not deprecated.
    return std::filesystem::path(units).string();
  } catch (const std::filesystem::filesystem_error&) {
    return "";
  }
}

std::string read_text(const std::filesystem::path& file) {
  std::string text = read_file(file);
  const bool big_endian = text.starts_with("\xfe\xff");
  const bool utf16 = big_endian || text.starts_with("\xff\xfe");
  if (utf16) text = from_utf16(text, big_endian);
  if ((utf16 && text.empty()) || text.find('\0') != std::string::npos) {
    throw InputError("{}: this is not a text file. Unpack it, or save it as UTF-8", file.string());
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

}  // namespace

void for_each_line(const std::filesystem::path& file,
                   const std::function<void(std::string_view line, int64_t number)>& visit) {
  const std::string text = read_text(file);
  std::string_view rest = text;
  for (int64_t number = 1; !rest.empty(); ++number) {
    const auto end = std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; });
    const std::string_view line = trimmed({rest.begin(), end});
    rest = {end, rest.end()};
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
    // A spreadsheet saves an empty row as its separators.
    const bool blank = line.find_first_not_of(",;\t ") == std::string_view::npos;
    if (!blank && !line.starts_with("# ")) visit(line, number);
  }
}

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

}  // namespace qat
