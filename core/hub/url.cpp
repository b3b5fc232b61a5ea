#include "core/hub/url.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <memory>

#include "core/base/text.h"

namespace qat::hub {

using CurlText = std::unique_ptr<char, void (*)(void*)>;

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  std::string origin;
  for (const CURLUPart part : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char* text = nullptr;
    if (curl_url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) return "";
    origin += lower_case(CurlText(text, curl_free).get()) + " ";
  }
  return origin;
}

std::string escaped(std::string_view text) {
  const CurlText result(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())),
                        curl_free);
  return result.get();
}

std::string unescaped(std::string_view text) {
  int size = 0;
  const CurlText result(curl_easy_unescape(nullptr, std::string(text).c_str(), 0, &size),
                        curl_free);
  return {result.get(), static_cast<size_t>(size)};
}

std::string without_password(std::string_view url) {
  // People leave any character of a password unescaped, so the last @ is its only sure end.
  const size_t end = url.rfind('@');
  if (end == url.npos) return std::string(url);
  const size_t colon = url.find(':');
  const bool has_scheme = colon < end && url.substr(colon).starts_with("://");
  return fmt::format("{}***{}", url.substr(0, has_scheme ? colon + 3 : 0), url.substr(end));
}

}  // namespace qat::hub
