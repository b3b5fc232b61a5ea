#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace qat {

inline constexpr const char* kSecretVariable = "QAT_JOB_SECRET";
inline constexpr const char* kSecretFile = "~/.qat-train-secret";

// What the ranks of a run share, and strangers lack. Only proofs of it leave the process.
class Secret {
 public:
  explicit Secret(std::string text) : text_(std::move(text)) {}

  // HMAC-SHA256, in hexadecimal.
  [[nodiscard]] std::string proof_of(std::string_view claim) const;
  [[nodiscard]] bool accepts(std::string_view proof, std::string_view claim) const;

 private:
  std::string text_;
};

// From kSecretVariable, which a supervisor may have set, or else from kSecretFile, which is made
// if it is missing. Throws InputError if that fails, or if the file is not the user's alone.
Secret find_secret();

// 256 bits that nobody can guess, in hexadecimal.
std::string random_token();

// What to do about ranks whose secrets differ.
std::string secret_remedy();

}  // namespace qat
