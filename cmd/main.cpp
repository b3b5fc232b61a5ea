#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "cmd/command_line.h"
#include "core/base/error.h"
#include "core/base/output.h"
#include "core/dist/current_failure.h"
#include "core/launch/ending.h"

namespace qat {
namespace {

int exit_code_of(int argc, char** argv) {
  int code = 0;
  try {
    try {
      code = run_command_line(argc, argv);
    } catch (const std::system_error& error) {
      // fmt::print does not say which stream has failed it.
      require_streams_written(error.code());
      throw;
    }
    if (code < kExitSignalBase) require_streams_written();
    return code;
  } catch (...) {
    const Failure failure = current_failure();
    print_error(failure.message);
    return std::max(code, failure.exit_code);
  }
}

}  // namespace
}  // namespace qat

int main(int argc, char** argv) {
  // A file-size limit should be an error that we can explain, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  qat::reserve_standard_streams();
  const int code = qat::exit_code_of(argc, argv);
  // libtorch would spend a quarter of a second on unregistering its operators.
  std::fflush(nullptr);
  std::_Exit(code);
}
