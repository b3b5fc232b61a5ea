#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace qat::hub {

// The content of a file, as the hub describes it.
struct Blob {
  std::string etag;  // A large file's SHA-256, or a small one's hash in git.
  int64_t size = 0;
};

// Whether `file` exists with this content. If the etag is neither a SHA-256 nor git's SHA-1, only
// the size is compared.
bool holds(const std::filesystem::path& file, const Blob& blob);

// 0 if there is no such file.
int64_t size_of(const std::filesystem::path& file);

}  // namespace qat::hub
