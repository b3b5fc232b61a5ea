#include "core/base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "core/base/error.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

constexpr mode_t kFileMode = 0666;

[[noreturn]] void fail_to_write(const fs::path& path) {
  const bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  throw RunError("{}: cannot write: {}. Files saved earlier are intact; {}, then run again",
                 path.string(), last_system_error(),
                 full ? "free some space" : "check the folder and its permissions");
}

// Makes a rename durable. Some network file systems refuse, and there is nothing to do about it.
void sync_folder_of(const fs::path& path) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const FileDescriptor handle(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (handle.valid()) fsync(handle.get());
}

// A hard link costs no space and leaves `path` in place. Where links are missing, a copy will do.
void keep_backup(const fs::path& path, const fs::path& backup) {
  const fs::path partial = backup.string() + ".partial";
  std::error_code error;
  fs::remove(partial, error);
  fs::create_hard_link(path, partial, error);
  if (error) fs::copy_file(path, partial, error);
  if (!error) fs::rename(partial, backup, error);
  fs::remove(partial, error);
}

}  // namespace

FileDescriptor::FileDescriptor(FileDescriptor&& other) noexcept : descriptor_(other.release()) {}

FileDescriptor& FileDescriptor::operator=(FileDescriptor&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

FileDescriptor::~FileDescriptor() {
  if (valid()) close(descriptor_);
}

int FileDescriptor::release() { return std::exchange(descriptor_, -1); }

std::string last_system_error() { return std::generic_category().message(errno); }

std::string read_file(const fs::path& path, size_t most_bytes) {
  const auto unreadable = [&] {
    return InputError("{}: cannot read: {}. Check the path and its permissions", path.string(),
                      last_system_error());
  };
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status = {};
  if (!file.valid() || fstat(file.get(), &status) != 0) throw unreadable();
  const auto require_within_limit = [&](size_t size) {
    if (size <= most_bytes) return;
    throw InputError("{}: this is past the limit of {} bytes. Check that it is the right file",
                     path.string(), most_bytes);
  };
  require_within_limit(static_cast<size_t>(status.st_size));
  // The spare byte lets the read that finds the end happen without growing; pipes have no size.
  std::string bytes(static_cast<size_t>(status.st_size) + 1, '\0');
  size_t filled = 0;
  while (true) {
    if (filled == bytes.size()) bytes.resize(2 * filled);
    const ssize_t count = read(file.get(), bytes.data() + filled, bytes.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw unreadable();
    if (count > 0) filled += static_cast<size_t>(count);
    require_within_limit(filled);
  }
  bytes.resize(filled);
  return bytes;
}

void write_all(const FileDescriptor& file, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to_write(path);
    if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void write_file_atomically(const fs::path& path, std::string_view bytes, const fs::path& backup) {
  write_file_in_pieces(path, [&](const ByteSink& sink) { sink(bytes); }, backup);
}

void write_file_in_pieces(const fs::path& path, const std::function<void(const ByteSink&)>& write,
                          const fs::path& backup) {
  const fs::path partial = path.string() + ".partial";
  try {
    const FileDescriptor file(
        open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kFileMode));
    if (!file.valid()) fail_to_write(path);
    write([&](std::string_view bytes) { write_all(file, bytes, path); });
    if (fsync(file.get()) != 0) fail_to_write(path);
    if (!backup.empty() && fs::exists(path)) keep_backup(path, backup);
    if (rename(partial.c_str(), path.c_str()) != 0) fail_to_write(path);
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
  sync_folder_of(path);
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw InputError("{}: cannot create this folder: {}. Choose another output folder",
                     folder.string(), error.message());
  }
}

FileDescriptor lock_file(const fs::path& path, const std::function<void()>& before_waiting) {
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, kFileMode));
  // Any other error means a file system without locks, which is no reason to refuse the work.
  if (file.valid() && flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    before_waiting();
    while (flock(file.get(), LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  return file;
}

FileDescriptor lock_folder(const fs::path& folder, IfLocked if_locked) {
  FileDescriptor lock = lock_file(folder / ".lock", [&] {
    if (if_locked == IfLocked::kWait) return;
    throw InputError(
        "{}: another run is using this folder. Wait for it to end, or use another folder",
        folder.string());
  });
  if (!lock.valid()) {
    throw InputError("{}: cannot write here: {}. Check its permissions, or use another folder",
                     folder.string(), last_system_error());
  }
  return lock;
}

}  // namespace qat
