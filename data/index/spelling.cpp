#include "data/index/spelling.h"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>

#include "core/base/text.h"

namespace qat {
namespace {

std::string mapped(std::string_view name, int more_options) {
  const auto plain_space = [](utf8proc_int32_t code, void* /*unused*/) -> utf8proc_int32_t {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_ZS || code == '\r' ? ' ' : code;
  };
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t length = utf8proc_map_custom(
      reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name), &bytes,
      static_cast<utf8proc_option_t>(more_options | UTF8PROC_STABLE | UTF8PROC_COMPOSE |
                                     UTF8PROC_IGNORE),
      plain_space, nullptr);
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(bytes, std::free);
  if (length < 0) return std::string(name);
  return std::string(trim(std::string(bytes, bytes + length)));
}

}  // namespace

std::string plain_spelling(std::string_view name) { return mapped(name, 0); }

bool is_utf8(std::string_view text) {
  return utf8proc_decompose(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                            std::ssize(text), nullptr, 0, UTF8PROC_STABLE) >= 0;
}

std::string caseless_spelling(std::string_view name) { return mapped(name, UTF8PROC_CASEFOLD); }

}  // namespace qat
