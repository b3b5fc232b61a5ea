#pragma once

// Text as people type it and as editors save it.

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace qat {

// UTF-8 with \n line ends and no byte-order mark, from UTF-8 or UTF-16 with any line ends.
// Invalid UTF-16 is not converted, so that a reader meets its zero bytes and refuses it.
std::string normalize_text(std::string_view bytes);

// One line that cannot drive a terminal. Each byte of a control character, a line separator, an
// override of the writing direction or whatever is not UTF-8 becomes a question mark.
std::string printable(std::string_view text);

std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

// Nothing unless all of `text` is a number that `Number` can hold. It takes no space or plus sign.
template <class Number>
std::optional<Number> to_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// Such as "cat, dog, eel, ...", for a message.
std::string first_few(const std::vector<std::string>& names);

// " Did you mean 'x'?" for the candidate that `word` is a slip for, or nothing if none is near.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace qat
