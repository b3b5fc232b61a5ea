#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace qat {

// Owns a POSIX file descriptor.
class FileDescriptor {
 public:
  explicit FileDescriptor(int descriptor = -1) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept;
  FileDescriptor& operator=(FileDescriptor&& other) noexcept;
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor();

  [[nodiscard]] int get() const { return descriptor_; }
  [[nodiscard]] bool valid() const { return descriptor_ >= 0; }
  int release();

 private:
  int descriptor_;
};

// Throws InputError if the file cannot be read, or is larger than `most_bytes`.
std::string read_file(const std::filesystem::path& path, size_t most_bytes = SIZE_MAX);

// Throws RunError, which names `path`, if not all of `bytes` could be written.
void write_all(const FileDescriptor& file, std::string_view bytes,
               const std::filesystem::path& path);

// Replaces `path` in one step: after a crash or a full disk it holds the old bytes or the new.
// If `backup` is given, the old bytes stay available under that name.
void write_file_atomically(const std::filesystem::path& path, std::string_view bytes,
                           const std::filesystem::path& backup = {});

// Likewise, for bytes that `write` gives piece by piece.
using ByteSink = std::function<void(std::string_view)>;
void write_file_in_pieces(const std::filesystem::path& path,
                          const std::function<void(const ByteSink&)>& write,
                          const std::filesystem::path& backup = {});

// Creates `folder` and its parents. Throws InputError if that is not possible.
void make_folder(const std::filesystem::path& folder);

// Creates `path` and locks it, until the result is destroyed or the process ends, however it ends.
// If another holds the lock, this calls `before_waiting`, which may throw, and then waits. The
// result is not valid, and errno says why, if the file cannot be opened.
FileDescriptor lock_file(const std::filesystem::path& path,
                         const std::function<void()>& before_waiting);

enum class IfLocked : uint8_t { kRefuse, kWait };

// Locks a hidden file in `folder`. Throws InputError if that cannot be created, or to refuse.
FileDescriptor lock_folder(const std::filesystem::path& folder,
                           IfLocked if_locked = IfLocked::kRefuse);

// The text for the current errno.
std::string last_system_error();

}  // namespace qat
