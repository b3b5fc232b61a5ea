#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

namespace qat {

// Where an image's bytes are: all of a file, or a member of a shard.
struct ImageFile {
  ImageFile(std::filesystem::path whole) : path(std::move(whole)) {}

  std::filesystem::path path;   // A member's goes on from its shard's, as if that were a folder.
  std::filesystem::path shard;  // Empty for a whole file, which has no offset or size either.
  int64_t offset = 0;
  int64_t size = 0;

  [[nodiscard]] const std::filesystem::path& holder() const { return shard.empty() ? path : shard; }

  // -1 if the file cannot be reached.
  [[nodiscard]] int64_t byte_count() const;

  // Throws InputError, which starts with `path`, unless it can read all of them.
  [[nodiscard]] std::string bytes() const;
};

}  // namespace qat
