#pragma once

#include <filesystem>
#include <string>

namespace qat::hub {

struct Settings {
  std::string endpoint;
  std::filesystem::path cache;
  std::string token;         // For the endpoint.
  std::string certificates;  // A file that replaces libcurl's own.
  bool offline = false;
  bool shows_progress = true;
  long lookup_timeout_s = 0;
  long stall_timeout_s = 0;
};

// From the variables that huggingface_hub reads, with its defaults.
Settings settings_from_environment();

}  // namespace qat::hub
