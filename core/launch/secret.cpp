#include "core/launch/secret.h"

#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/paths.h"
#include "core/base/text.h"

namespace qat {
namespace {

using Bits = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

std::string to_hex(const Bits& bits) { return fmt::format("{:02x}", fmt::join(bits, "")); }

// The file ends in a line end, which a variable that was set from it may lack.
std::string without_blanks(std::string_view text) {
  return std::string(trim(normalize_text(text)));
}

[[noreturn]] void refuse(const std::string& path, const std::string& cause) {
  throw InputError("{}: {}, or set {} on every host", path, cause, kSecretVariable);
}

// Ranks race for this, on several hosts too. Unlike a rename, a link never replaces the winner's.
void make_secret_file(const std::string& path) {
  const std::string text = random_token() + '\n';
  std::string draft = path + ".XXXXXX";
  const FileDescriptor file(mkstemp(draft.data()));
  const bool made =
      file.valid() && write(file.get(), text.data(), text.size()) == std::ssize(text) &&
      fsync(file.get()) == 0 && (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const std::string cause = last_system_error();
  if (file.valid()) unlink(draft.c_str());
  if (!made) {
    refuse(path, fmt::format("cannot make the ranks' secret: {}. Check the home folder", cause));
  }
}

std::string read_secret_file(const std::string& path) {
  if (access(path.c_str(), F_OK) != 0) make_secret_file(path);
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || status.st_uid != geteuid() ||
      (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    refuse(path,
           "the ranks' secret must be a file of your own that is closed to others (chmod 600). "
           "Delete it to get a new one");
  }
  std::string text = without_blanks(read_file(path));
  if (text.empty()) refuse(path, "the ranks' secret is empty. Delete it to get a new one");
  return text;
}

}  // namespace

std::string Secret::proof_of(std::string_view claim) const {
  Bits code = {};
  if (HMAC(EVP_sha256(), text_.data(), static_cast<int>(text_.size()),
           reinterpret_cast<const unsigned char*>(claim.data()), claim.size(), code.data(),
           nullptr) == nullptr) {
    throw RunError("OpenSSL cannot compute HMAC-SHA256");
  }
  return to_hex(code);
}

bool Secret::accepts(std::string_view proof, std::string_view claim) const {
  const std::string right = proof_of(claim);
  return proof.size() == right.size() &&
         CRYPTO_memcmp(proof.data(), right.data(), right.size()) == 0;
}

Secret find_secret() {
  const char* const variable = std::getenv(kSecretVariable);
  const std::string given = without_blanks(variable == nullptr ? "" : variable);
  return Secret(given.empty() ? read_secret_file(expand_path(kSecretFile).path) : given);
}

std::string random_token() {
  Bits bits = {};
  if (RAND_bytes(bits.data(), static_cast<int>(bits.size())) != 1) {
    throw RunError("OpenSSL has no random numbers");
  }
  return to_hex(bits);
}

std::string secret_remedy() {
  return fmt::format(
      "Set {} to the same value on every host, or copy {} from rank 0's host to the others. If "
      "another run has the port, choose another --master-port",
      kSecretVariable, kSecretFile);
}

}  // namespace qat
