#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace qat {

// Empty if the kernel does not offer this file.
inline std::string kernel_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// A number of /proc/PROCESS/status, or 0.
inline int64_t process_status(const std::string& process, const std::string& field) {
  const std::string status = kernel_file("/proc/" + process + "/status");
  const size_t found = status.find("\n" + field + ":");
  return found == std::string::npos ? 0 : std::stoll(status.substr(found + field.size() + 2));
}

}  // namespace qat
