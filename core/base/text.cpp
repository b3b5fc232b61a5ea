#include "core/base/text.h"

#include <fmt/ranges.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <numeric>
#include <utility>

#include "core/base/error.h"

namespace qat {
namespace {

// Without a byte-order mark, YAML tells UTF-16 by the zero byte of its first, ASCII, character.
const char* utf16_encoding_of(std::string_view bytes) {
  if (bytes.size() < 2) return nullptr;
  if (bytes.starts_with("\xfe\xff") || bytes[0] == '\0') return "UTF-16BE";
  if (bytes.starts_with("\xff\xfe") || bytes[1] == '\0') return "UTF-16LE";
  return nullptr;
}

std::string to_utf8(std::string_view bytes) {
  const char* const encoding = utf16_encoding_of(bytes);
  if (encoding == nullptr) return std::string(bytes);
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw RunError("this system's iconv cannot read {}. Save the file as UTF-8", encoding);
  }
  const std::unique_ptr<void, int (*)(iconv_t)> owner(converter, iconv_close);
  // Two bytes become three at most.
  std::string text(bytes.size() / 2 * 3, '\0');
  char* source = const_cast<char*>(bytes.data());
  char* target = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  // EINVAL is half a character at the end, such as a line end that a shell has appended.
  if (iconv(converter, &source, &unread, &target, &room) == SIZE_MAX && errno != EINVAL) {
    return std::string(bytes);
  }
  text.resize(text.size() - room);
  return text;
}

bool drives_terminal(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

// The bytes of the character that starts `text`, or 0 if it is none that a terminal just shows.
size_t shown_bytes(std::string_view text) {
  constexpr std::array<uint32_t, 5> kLeastCode = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text.front());
  const size_t ones = std::countl_one(lead);
  if (ones == 1 || ones >= kLeastCode.size() || ones > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> ones);
  for (size_t at = 1; at < ones; ++at) {
    const auto byte = static_cast<uint8_t>(text[at]);
    if (std::countl_one(byte) != 1) return 0;
    code = (code << 6U) | (byte & 0x3fU);
  }
  const bool valid = code >= kLeastCode[ones] && code <= 0x10ffff && (code & ~0x7ffU) != 0xd800;
  return valid && !drives_terminal(code) ? std::max<size_t>(ones, 1) : 0;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t at = 0; at < to.size(); ++at) {
      const size_t replaced = diagonal + (letter == to[at] ? 0 : 1);
      diagonal = std::exchange(row[at + 1], std::min({replaced, row[at] + 1, row[at + 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string normalize_text(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const std::string utf8 = to_utf8(bytes);
  std::string_view rest = utf8;
  while (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  std::string text;
  for (; !rest.empty(); rest.remove_prefix(1)) {
    if (!rest.starts_with("\r\n")) text += rest.front() == '\r' ? '\n' : rest.front();
  }
  return text;
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t bytes = shown_bytes(text);
    shown += bytes > 0 ? text.substr(0, bytes) : "?";
    text.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return shown;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string first_few(const std::vector<std::string>& names) {
  constexpr ptrdiff_t kShown = 5;
  const auto end = names.begin() + std::min(kShown, std::ssize(names));
  return fmt::format("{}{}", fmt::join(names.begin(), end, ", "),
                     end == names.end() ? "" : ", ...");
}

std::string suggestion(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string lower = lower_case(word);
  // A candidate must be fewer than `limit` edits away. Two edits allow for a swapped pair of
  // letters, but would match too much for a word of under four.
  size_t limit = lower.size() < 4 ? 2 : std::max<size_t>(2, lower.size() / 3) + 1;
  std::string hint;
  for (const std::string& candidate : candidates) {
    if (lower.size() >= candidate.size() + limit) continue;
    const size_t distance = edit_distance(lower, candidate);
    if (distance >= limit) continue;
    limit = distance;
    hint = fmt::format(" Did you mean '{}'?", candidate);
  }
  return hint;
}

}  // namespace qat
