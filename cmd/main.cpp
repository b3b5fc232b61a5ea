#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "cmd/command_line.h"
#include "core/base/error.h"
#include "core/dist/ending.h"

namespace qat {
namespace {

int exit_code_of(int argc, char** argv) {
  try {
    return run_command_line(argc, argv);
  } catch (const InputError& error) {
    print_error(error.what());
    return kExitBadInput;
  } catch (const std::exception& error) {
    print_error(error.what());
    return kExitFailure;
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
