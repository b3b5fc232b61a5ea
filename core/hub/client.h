#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/hub/blob.h"
#include "core/hub/cache.h"
#include "core/hub/reference.h"
#include "core/hub/settings.h"

namespace qat::hub {

// Fetches files of one repository, all from the commit that the first one came from.
class Client {
 public:
  Client(Settings settings, Reference reference);

  // The first of `files` that the repository has, in the cache, or nothing if it has none. Throws
  // InputError if the hub refuses or if it is offline, and RunError if the hub stays out of reach.
  std::optional<std::filesystem::path> fetch_first(const std::vector<std::string>& files);

  // The same without asking the hub. Nothing may also mean that the cache does not know.
  [[nodiscard]] std::optional<std::filesystem::path> find_first(
      const std::vector<std::string>& files) const;

  // Whether the hub itself has said that the repository lacks it. A plain 404 says less.
  [[nodiscard]] bool is_surely_absent(const std::string& file) const;

  [[nodiscard]] bool offline() const { return settings_.offline; }

 private:
  // The one that the hub has named, or else that it named last time.
  [[nodiscard]] std::string known_commit() const;
  std::optional<std::filesystem::path> fetch_with_retries(const std::string& file, int attempts);
  std::optional<std::filesystem::path> fetch_once(const std::string& file);
  std::optional<Blob> look_up(const std::string& file);
  void download(const std::string& file, const Blob& blob);
  [[nodiscard]] std::string url_of(const std::string& file) const;
  [[nodiscard]] std::string label_of(const std::string& file) const;

  Settings settings_;
  Reference reference_;
  Cache cache_;
  std::string commit_;  // Empty until it is known.
  std::set<std::string> absent_;
  int64_t furthest_byte_ = 0;
};

}  // namespace qat::hub
