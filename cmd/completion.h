#pragma once

#include <string>
#include <vector>

namespace qat {

struct CommandWords {
  std::string name;
  std::vector<std::string> options;
};

// A script that makes bash and zsh complete subcommands, options and recipe keys. It holds them
// all, since starting the program takes too long for a key press.
std::string completion_script(const CommandWords& program,
                              const std::vector<CommandWords>& subcommands);

}  // namespace qat
