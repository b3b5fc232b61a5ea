#include "core/log/append_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>
#include <utility>

#include "core/base/error.h"
#include "core/base/output.h"

namespace qat {

AppendFile::AppendFile(std::filesystem::path path)
    : path_(std::move(path)),
      file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (!file_.valid()) {
    throw RunError("{}: cannot open: {}. Check the folder and its permissions", path_.string(),
                   last_system_error());
  }
}

void AppendFile::append(std::string_view record) const {
  const int64_t before = size();
  try {
    write_all(file_, record, path_);
  } catch (const RunError& error) {
    note_lost_log(error.what());
    std::ignore = ftruncate(file_.get(), before);
  }
}

int64_t AppendFile::size() const { return lseek(file_.get(), 0, SEEK_END); }

int64_t AppendFile::sync() const {
  // A network file system reports a full disk only now. A device has nothing to make durable.
  if (fdatasync(file_.get()) != 0 && errno != EINVAL) {
    note_lost_log(fmt::format("{}: cannot write: {}. Check the disk, then run again",
                              path_.string(), last_system_error()));
  }
  return size();
}

void AppendFile::cut_to(int64_t size) const {
  if (size < this->size() && ftruncate(file_.get(), size) != 0) {
    throw RunError("{}: cannot shorten: {}", path_.string(), last_system_error());
  }
}

}  // namespace qat
