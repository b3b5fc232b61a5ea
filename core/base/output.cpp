#include "core/base/output.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <mutex>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/text.h"

namespace qat {
namespace {

std::once_flag first_loss;
std::string lost_log_message;
std::atomic<bool> log_is_lost = false;

}  // namespace

void reserve_standard_streams() {
  // open() takes the lowest free descriptor, which is the closed stream's. Being read-only, it
  // refuses writes as the closed stream did.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void print_line(std::string_view line) { std::fputs((printable(line) + '\n').c_str(), stderr); }

std::string read_log(const std::filesystem::path& path) {
  return std::filesystem::is_regular_file(path) ? read_file(path) : "";
}

void note_lost_log(const std::string& message) {
  std::call_once(first_loss, [&] { lost_log_message = message; });
  log_is_lost = true;
}

bool has_lost_log() { return log_is_lost; }

void require_logs_written() {
  if (log_is_lost) throw RunError("{}", lost_log_message);
}

void require_streams_written(std::error_code cause) {
  const auto require = [&](std::FILE* stream, const char* name) {
    if (std::fflush(stream) != 0) cause.assign(errno, std::generic_category());
    if (std::ferror(stream) == 0) return;
    std::clearerr(stream);
    throw RunError("{}: cannot write{}. Check the disk, pipe or terminal that it goes to", name,
                   cause ? ": " + cause.message() : "");
  };
  require(stdout, "standard output");
  require(stderr, "standard error");
}

}  // namespace qat
