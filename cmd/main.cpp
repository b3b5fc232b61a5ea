#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "cmd/command_line.h"
#include "core/dist/current_failure.h"
#include "core/dist/ending.h"

namespace qat {
namespace {

int exit_code_of(int argc, char** argv) {
  try {
    return run_command_line(argc, argv);
  } catch (...) {
    const Failure failure = current_failure();
    print_error(failure.message);
    return failure.exit_code;
  }
}

}  // namespace
}  // namespace qat

int main(int argc, char** argv) {
  // A file-size limit should be an error that we can explain, like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  const int code = qat::exit_code_of(argc, argv);
  // libtorch would spend a quarter of a second on unregistering its operators.
  std::fflush(nullptr);
  std::_Exit(code);
}
