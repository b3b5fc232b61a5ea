#include "core/base/seal.h"

#include <stdexcept>

#include "core/base/digest.h"

namespace qat {
namespace {

// Either one shows that there is a seal, so damage to the other cannot hide it.
constexpr std::string_view kHead = "qat-seal<";
constexpr std::string_view kTail = ">qat-seal";
constexpr size_t kDigits = 16;

// Of all but the digits, which begin at `start`.
std::string checksum_around(std::string_view bytes, size_t start) {
  return Digest().add(bytes.substr(0, start)).add(bytes.substr(start + kDigits)).hex();
}

}  // namespace

std::string blank_seal() { return fmt::format("{}{:0{}}{}", kHead, 0, kDigits, kTail); }

std::string sealed(std::string bytes) {
  const size_t blank = bytes.find(blank_seal());
  if (blank == std::string::npos) throw std::logic_error("a file has no room for its checksum");
  const size_t start = blank + kHead.size();
  bytes.replace(start, kDigits, checksum_around(bytes, start));
  return bytes;
}

void require_unbroken_seal(std::string_view bytes, const std::string& source) {
  const size_t head = bytes.find(kHead);
  if (head == bytes.npos && bytes.find(kTail) == bytes.npos) return;
  const size_t start = head + kHead.size();
  if (head == bytes.npos || start + kDigits > bytes.size() ||
      bytes.substr(start, kDigits) != checksum_around(bytes, start)) {
    throw checksum_mismatch(source);
  }
}

InputError checksum_mismatch(const std::string& source, bool may_be_edited) {
  return InputError(
      "{}: damaged: its contents do not match their checksum. Copy it again{}", source,
      may_be_edited
          ? fmt::format(". If you changed it on purpose, take {} out of its metadata", kChecksumKey)
          : "");
}

}  // namespace qat
