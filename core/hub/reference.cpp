#include "core/hub/reference.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <vector>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/hub/url.h"

namespace qat::hub {

std::optional<Reference> parse_reference(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string scheme = lower_case(text.substr(0, colon));
  // timm writes hf-hub.
  if (colon == text.npos || (scheme != "hf" && scheme != "hf-hub")) return {};
  std::string_view rest = trim(text.substr(colon + 1));
  if (rest.starts_with("//")) rest.remove_prefix(2);
  if (rest.ends_with('/')) rest.remove_suffix(1);

  std::vector<std::string_view> parts = split(rest, '/');
  Reference reference;
  if (parts.size() >= 2 && parts[1].find('@') != text.npos) {
    reference.revision = unescaped(parts[1].substr(parts[1].find('@') + 1));
    parts[1] = parts[1].substr(0, parts[1].find('@'));
  }
  // Such as refs/pr/3. Any other revision's slash is written %2F, or it would begin the file.
  if (reference.revision == "refs" && parts.size() >= 4) {
    reference.revision = fmt::format("refs/{}/{}", parts[2], parts[3]);
    parts.erase(parts.begin() + 2, parts.begin() + 4);
  }
  if (parts.size() < 2 || !std::ranges::all_of(parts, is_plain_name) ||
      reference.revision.empty() ||
      !std::ranges::all_of(split(reference.revision, '/'), is_plain_name)) {
    throw InputError(
        "{}: a model on the hub is written hf:OWNER/NAME, as in hf:timm/resnet18.tv_in1k, and may "
        "go on with @REVISION and /FILE",
        text);
  }
  reference.repository = fmt::format("{}/{}", parts[0], parts[1]);
  reference.file = fmt::format("{}", fmt::join(parts.begin() + 2, parts.end(), "/"));
  return reference;
}

bool is_plain_name(std::string_view text) {
  constexpr size_t kMaxLength = 200;
  const auto is_plain = [](unsigned char code) {
    return std::isalnum(code) != 0 || code == '-' || code == '_' || code == '.';
  };
  return text.size() <= kMaxLength && text.find_first_not_of('.') != text.npos &&
         std::ranges::all_of(text, is_plain);
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

}  // namespace qat::hub
