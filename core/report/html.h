#pragma once

// Markup that users' text cannot become part of.

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>

namespace qat {

class Html {
 public:
  Html() = default;

  // Only a literal is markup. Each argument is escaped, unless it is Html or a number.
  template <class... Args>
  explicit Html(fmt::format_string<const Args&...> pattern, const Args&... args)
      : markup_(fmt::format(fmt::runtime(pattern.get()), inserted(args)...)) {}

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

  [[nodiscard]] const std::string& markup() const { return markup_; }

 private:
  static std::string escaped(std::string_view text);

  template <class T>
  static auto inserted(const T& value) {
    if constexpr (std::is_same_v<T, Html>) {
      return std::string_view(value.markup_);
    } else if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, char>) {
      return value;
    } else {
      return escaped(value);
    }
  }

  std::string markup_;
};

// Lets fmt check a pattern that inserts Html.
inline std::string_view format_as(const Html& html) { return html.markup(); }

}  // namespace qat
