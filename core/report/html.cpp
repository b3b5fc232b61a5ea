#include "core/report/html.h"

namespace qat {

std::string Html::escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += is_markup ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

}  // namespace qat
