#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/base/files.h"

namespace qat::hub {

// One repository in the cache, laid out and locked as huggingface_hub does it, so that either
// program uses what the other has downloaded.
class Cache {
 public:
  Cache(std::filesystem::path root, const std::string& repository);

  // Empty if the revision is unknown.
  [[nodiscard]] std::string commit_of(const std::string& revision) const;
  [[nodiscard]] std::optional<std::filesystem::path> find(const std::string& commit,
                                                          const std::string& file) const;
  [[nodiscard]] bool is_absent(const std::string& commit, const std::string& file) const;
  [[nodiscard]] std::filesystem::path blob_path(const std::string& etag) const;

  // The right to write a blob, for as long as the result lives. Says so if it has to wait. Throws
  // InputError if the cache cannot be written.
  [[nodiscard]] FileDescriptor lock(const std::string& etag) const;
  // Needs that lock.
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;

  // These two do nothing in a cache that is read-only.
  void note_commit(const std::string& revision, const std::string& commit) const;
  void note_absent(const std::string& commit, const std::string& file) const;

 private:
  [[nodiscard]] std::filesystem::path folder() const { return root_ / name_; }
  void make_parents(const std::filesystem::path& file) const;
  [[noreturn]] void fail(const std::string& cause) const;

  std::filesystem::path root_;
  std::string name_;
};

}  // namespace qat::hub
