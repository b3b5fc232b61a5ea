#include "cmd/completion.h"

#include <fmt/ranges.h>

#include "core/recipe/recipe_file.h"

namespace qat {
namespace {

constexpr std::string_view kScript = R"sh(# Completion for qat-train, in bash and zsh.
if [[ -n ${{ZSH_VERSION-}} ]]; then
  autoload -U +X bashcompinit && bashcompinit
fi

_qat_train() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} choices=
  case ${{COMP_WORDS[COMP_CWORD-1]}} in
    --device) choices="cpu cuda" ;;
    --set)
      choices="{keys}="
      if [[ -z ${{ZSH_VERSION-}} ]]; then compopt -o nospace 2>/dev/null; fi
      ;;
    *)
      if [[ $word == -* ]]; then
        case ${{COMP_WORDS[1]}} in
{options}        esac
      elif ((COMP_CWORD == 1)) && [[ -z $word || -z $(compgen -f -- "$word") ]]; then
        choices="{subcommands}"
      fi
      ;;
  esac
  # With no reply, the shell completes file names.
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}}
complete -o default -F _qat_train qat-train
)sh";

std::string options_case(const std::string& pattern, const CommandWords& command) {
  return fmt::format("          {}) choices=\"{}\" ;;\n", pattern, fmt::join(command.options, " "));
}

}  // namespace

std::string completion_script(const CommandWords& program,
                              const std::vector<CommandWords>& subcommands) {
  std::vector<std::string> names;
  std::string options;
  for (const CommandWords& command : subcommands) {
    names.push_back(command.name);
    options += options_case(command.name, command);
  }
  const std::vector<std::string> keys = recipe_keys();
  return fmt::format(kScript, fmt::arg("keys", fmt::join(keys, "= ")),
                     fmt::arg("options", options + options_case("*", program)),
                     fmt::arg("subcommands", fmt::join(names, " ")));
}

}  // namespace qat
