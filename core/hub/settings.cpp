#include "core/hub/settings.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <initializer_list>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/paths.h"
#include "core/base/text.h"
#include "core/hub/url.h"

namespace qat::hub {
namespace {

namespace fs = std::filesystem;
using Names = std::initializer_list<const char*>;

constexpr const char* kHub = "https://huggingface.co";
constexpr long kDefaultTimeoutS = 10;
constexpr double kMaxTimeoutS = 86'400;

std::string first_set(Names names, const std::string& otherwise = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

bool is_on(Names names) {
  const std::string word = lower_case(first_set(names));
  return word == "1" || word == "on" || word == "yes" || word == "true";
}

fs::path path_from(Names names, const fs::path& otherwise) {
  const std::string text = first_set(names);
  return text.empty() ? otherwise : expand_path(text).path;
}

long seconds_from(const char* name) {
  const std::string text = first_set({name});
  if (text.empty()) return kDefaultTimeoutS;
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(seconds > 0)) {
    throw InputError("{} is '{}'. Set it to a number of seconds", name, text);
  }
  return std::lround(std::ceil(std::min(seconds, kMaxTimeoutS)));
}

std::string token_of_login(const fs::path& home) {
  const std::string text = first_set({"HUGGING_FACE_HUB_TOKEN"});
  const fs::path file = path_from({"HF_TOKEN_PATH"}, home / "token");
  // A cache that several people share may hold a token that only one can read.
  return text.empty() && access(file.c_str(), R_OK) == 0 ? read_file(file) : text;
}

std::string find_token(const fs::path& home, const std::string& endpoint) {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string text = first_set({"HF_TOKEN"});
  // The token of a login is for Hugging Face alone, and is not sent to a mirror.
  if (text.empty() && origin_of(endpoint) == origin_of(kHub)) text = token_of_login(home);
  text = normalize_text(text);
  std::erase_if(text, [](unsigned char code) { return code <= ' '; });
  return text;
}

}  // namespace

Settings settings_from_environment() {
  const fs::path caches = path_from({"XDG_CACHE_HOME"}, expand_path("~/.cache").path);
  const fs::path home = path_from({"HF_HOME"}, caches / "huggingface");
  std::string endpoint = first_set({"HF_ENDPOINT"}, kHub);
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return {.endpoint = endpoint,
          .cache = path_from({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
          .token = find_token(home, endpoint),
          .certificates = first_set({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}),
          .offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
          .shows_progress = !is_on({"HF_HUB_DISABLE_PROGRESS_BARS"}),
          .lookup_timeout_s = seconds_from("HF_HUB_ETAG_TIMEOUT"),
          .stall_timeout_s = seconds_from("HF_HUB_DOWNLOAD_TIMEOUT")};
}

}  // namespace qat::hub
