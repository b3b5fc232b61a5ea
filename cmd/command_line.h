#pragma once

namespace qat {

// Parses the arguments and runs the command that they name. Returns its exit code.
int run_command_line(int argc, char** argv);

}  // namespace qat
