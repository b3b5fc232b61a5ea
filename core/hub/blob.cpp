#include "core/hub/blob.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <fstream>
#include <memory>
#include <span>
#include <vector>

#include "core/base/error.h"
#include "core/hub/reference.h"

namespace qat::hub {
namespace {

namespace fs = std::filesystem;

std::string hash_of(const EVP_MD* algorithm, const std::string& preamble, const fs::path& file) {
  const auto require = [&](int result) {
    if (result != 1) throw RunError("{}: OpenSSL cannot compute its checksum", file.string());
  };
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require(EVP_DigestInit_ex(state.get(), algorithm, nullptr));
  require(EVP_DigestUpdate(state.get(), preamble.data(), preamble.size()));
  std::vector<char> piece(size_t{1} << 20U);
  for (std::ifstream stream(file, std::ios::binary); stream;) {
    stream.read(piece.data(), std::ssize(piece));
    require(EVP_DigestUpdate(state.get(), piece.data(), stream.gcount()));
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash = {};
  unsigned size = 0;
  require(EVP_DigestFinal_ex(state.get(), hash.data(), &size));
  return fmt::format("{:02x}", fmt::join(std::span(hash).first(size), ""));
}

}  // namespace

bool holds(const fs::path& file, const Blob& blob) {
  std::error_code error;
  if (!fs::is_regular_file(file, error) || size_of(file) != blob.size) return false;
  if (is_hex(blob.etag, 64)) return hash_of(EVP_sha256(), "", file) == blob.etag;
  if (!is_hex(blob.etag, 40)) return true;
  return hash_of(EVP_sha1(), fmt::format("blob {}", blob.size) + '\0', file) == blob.etag;
}

int64_t size_of(const fs::path& file) {
  std::error_code error;
  const uintmax_t size = fs::file_size(file, error);
  return error ? 0 : static_cast<int64_t>(size);
}

}  // namespace qat::hub
