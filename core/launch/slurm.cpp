#include "core/launch/slurm.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <sstream>
#include <string_view>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/launch/kernel_file.h"
#include "core/launch/sockets.h"

namespace qat {
namespace {

// Empty if scontrol is missing or fails.
std::string description_of_node(const std::string& node) {
  const FileDescriptor output(memfd_create("scontrol", MFD_CLOEXEC));
  std::array<std::string, 4> words = {"scontrol", "show", "node", node};
  const std::array<char*, 5> argv = {words[0].data(), words[1].data(), words[2].data(),
                                     words[3].data()};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  if (posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ) == 0)
    waitpid(child, nullptr, 0);
  posix_spawn_file_actions_destroy(&actions);
  return kernel_file(fmt::format("/proc/self/fd/{}", output.get()));
}

}  // namespace

std::string first_slurm_host(const std::string& node_list) {
  std::string host;
  for (size_t at = 0; at < node_list.size() && node_list[at] != ','; ++at) {
    if (node_list[at] != '[') {
      host += node_list[at];
      continue;
    }
    host += node_list.substr(at + 1, node_list.find_first_of("-,]", at) - at - 1);
    at = node_list.find(']', at);
    if (at == std::string::npos) break;
  }
  return host;
}

std::optional<int> slurm_tasks_on_node(const std::string& counts, int node) {
  std::istringstream entries(counts);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const char* const end = entry.data() + entry.size();
    int tasks = 0;
    int nodes = 1;
    const char* const rest = std::from_chars(entry.data(), end, tasks).ptr;
    if (tasks <= 0) return std::nullopt;
    if (std::string_view(rest, end).starts_with("(x")) std::from_chars(rest + 2, end, nodes);
    if (node < nodes) return tasks;
    node -= nodes;
  }
  return std::nullopt;
}

bool is_slurm_task(const Environment& environment) {
  // A batch script has SLURM_PROCID too, but no step of its own.
  if (text_of(environment, "SLURM_PROCID").empty() ||
      text_of(environment, "SLURM_STEP_NODELIST").empty())
    return false;
  const pid_t task = to_number<pid_t>(text_of(environment, "SLURM_TASK_PID")).value_or(-1);
  // The daemon that starts a task has its step in its title, as in "slurmstepd: [7.batch]".
  const int64_t daemon = process_status(std::to_string(task), "PPid");
  if (kernel_file(fmt::format("/proc/{}/cmdline", daemon)).find(".batch]") != std::string::npos)
    return false;
  if (!environment.contains("SLURM_PTY_PORT")) return true;
  // An interactive shell gives each command a process group of its own, and a wrapper script does
  // not. The tasks of an srun from that shell inherit its variable, but have no terminal.
  std::error_code gone;
  const std::string input = std::filesystem::read_symlink(fmt::format("/proc/{}/fd/0", task), gone);
  return !gone && (getpgid(task) == getpgrp() || !input.starts_with("/dev/pts/"));
}

std::string slurm_node_address(const std::string& node) {
  if (is_known_host(node)) return node;
  constexpr std::string_view kField = "NodeAddr=";
  std::istringstream words(description_of_node(node));
  for (std::string word; words >> word;) {
    if (word.starts_with(kField)) return word.substr(kField.size());
  }
  throw InputError(
      "rank 0 is on Slurm's node {}, which is no host's name, and scontrol gives no address for "
      "it. "
      "Give --master-addr HOST",
      printable(node));
}

}  // namespace qat
