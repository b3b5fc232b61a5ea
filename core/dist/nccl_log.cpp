#include "core/dist/nccl_log.h"

#include <fmt/ranges.h>
#include <sys/mman.h>

#include <cstdlib>
#include <set>

#include "core/base/text.h"

namespace qat {

std::shared_ptr<NcclLog> NcclLog::take_over() {
  if (std::getenv("NCCL_DEBUG") != nullptr || std::getenv("NCCL_DEBUG_FILE") != nullptr)
    return nullptr;
  auto log = std::make_shared<NcclLog>();
  log->file_ = FileDescriptor(memfd_create("nccl-log", MFD_CLOEXEC));
  if (!log->file_.valid()) return nullptr;
  setenv("NCCL_DEBUG", "INFO", 1);
  setenv("NCCL_DEBUG_SUBSYS", "INIT,P2P,SHM,NET", 1);
  setenv("NCCL_DEBUG_FILE", log->path().c_str(), 1);
  return log;
}

std::string NcclLog::text() const { return read_file(path()); }

std::string NcclLog::path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

std::string nccl_transports(std::string_view log) {
  constexpr std::string_view kVia = " via ";
  std::set<std::string> transports;
  for (const std::string_view line : split(log, '\n')) {
    const size_t via = line.rfind(kVia);
    if (via == line.npos || line.find(" Channel ") == line.npos) continue;
    std::vector<std::string_view> parts = split(trim(line.substr(via + kVia.size())), '/');
    // The numbers of network cards and of the ranks that drive them.
    std::erase_if(parts,
                  [](std::string_view part) { return part.find_first_of("0123456789") == 0; });
    transports.insert(fmt::format("{}", fmt::join(parts, "/")));
  }
  return fmt::format("{}", fmt::join(transports, ", "));
}

}  // namespace qat
