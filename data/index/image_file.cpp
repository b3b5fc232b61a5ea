#include "data/index/image_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "core/base/error.h"
#include "core/base/files.h"

namespace qat {

int64_t ImageFile::byte_count() const {
  std::error_code unreachable;
  return shard.empty() ? static_cast<int64_t>(std::filesystem::file_size(path, unreachable)) : size;
}

std::string ImageFile::bytes() const {
  if (shard.empty()) return read_file(path);
  const FileDescriptor file(open(shard.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes(size, '\0');
  for (int64_t filled = 0; filled < size;) {
    const ssize_t count =
        file.valid() ? pread(file.get(), bytes.data() + filled, size - filled, offset + filled)
                     : -1;
    if (count > 0) {
      filled += count;
    } else if (count == 0 || errno != EINTR) {
      throw InputError("{}: cannot read: {}. Restore the shard, and run again", path.string(),
                       count == 0 ? "its shard was cut during the run" : last_system_error());
    }
  }
  return bytes;
}

}  // namespace qat
