#include "core/hub/http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <exception>
#include <memory>

#include "core/base/text.h"
#include "core/hub/url.h"

namespace qat::hub {
namespace {

constexpr long kMaxRedirects = 10;
constexpr long kPartialContent = 206;
// Debian's, Red Hat's and SUSE's.
constexpr std::array kSystemCertificates = {"/etc/ssl/certs/ca-certificates.crt",
                                            "/etc/pki/tls/certs/ca-bundle.crt",
                                            "/etc/ssl/ca-bundle.pem"};

// libcurl quotes a proxy's URL that it cannot use, whole.
std::string without_quoted_password(std::string_view message) {
  const size_t start = message.find('\'') + 1;
  return std::string(message.substr(0, start)) + without_password(message.substr(start));
}

class Request {
 public:
  Request(const Settings& settings, const std::string& url) {
    if (!curl_) throw RunError("libcurl did not start");
    if (!url.starts_with("https://") && !url.starts_with("http://")) {
      throw InputError("HF_ENDPOINT is '{}'. It must start with https:// or http://",
                       without_password(settings.endpoint));
    }
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "qat-train");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_ERRORBUFFER, error_.data());
    choose_certificates(settings.certificates);
    // The hub's sizes and checksums are of the uncompressed file, so it must arrive that way.
    add_header("Accept-Encoding: identity");
    // libcurl drops this header on a redirect to another origin.
    if (!settings.token.empty()) add_header("Authorization: Bearer " + settings.token);
  }

  void set(CURLoption option, auto value) { curl_easy_setopt(curl_.get(), option, value); }

  // libcurl looks for certificates in the environment that it was built for. A bundled libcurl runs
  // where that is missing, and then needs the system's.
  void choose_certificates(const std::string& given) {
    if (!given.empty()) return set(CURLOPT_CAINFO, given.c_str());
    const char* own = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_CAINFO, &own);
    if (own == nullptr || access(own, R_OK) == 0) return;
    for (const char* file : kSystemCertificates) {
      if (access(file, R_OK) == 0) return set(CURLOPT_CAINFO, file);
    }
  }

  void add_header(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  void receive_with(const Receiver& receive, int64_t start) {
    receive_ = &receive;
    start_ = start;
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, this);
  }

  Response perform() {
    const CURLcode result = curl_easy_perform(curl_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    if (result != CURLE_OK) {
      throw TransferError(error_[0] == '\0' ? curl_easy_strerror(result)
                                            : without_quoted_password(error_.data()));
    }
    return {status(), last_headers()};
  }

  [[nodiscard]] std::string redirect() const {
    const char* url = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &url);
    return url == nullptr ? "" : url;
  }

 private:
  [[nodiscard]] long status() const {
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  // Those of the last answer, and not of a proxy or a redirect before it.
  [[nodiscard]] std::map<std::string, std::string> last_headers() const {
    constexpr int kLastRequest = -1;
    std::map<std::string, std::string> headers;
    curl_header* header = nullptr;
    while ((header = curl_easy_nextheader(curl_.get(), CURLH_HEADER, kLastRequest, header))) {
      headers[lower_case(header->name)] = header->value;
    }
    return headers;
  }

  // An exception must not pass through libcurl.
  static size_t on_body(char* data, size_t /*one*/, size_t size, Request* request) {
    const long code = request->status();
    if (code / 100 != 2) return size;
    try {
      const int64_t start = code == kPartialContent ? request->start_ : 0;
      (*request->receive_)(start + request->received_, {data, size});
      request->received_ += static_cast<int64_t>(size);
      return size;
    } catch (...) {
      request->thrown_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  std::array<char, CURL_ERROR_SIZE> error_ = {};
  const Receiver* receive_ = nullptr;
  int64_t start_ = 0;
  int64_t received_ = 0;
  std::exception_ptr thrown_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_ = {nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_ = {curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Response head(const Settings& settings, std::string url) {
  for (long redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    Request request(settings, url);
    request.set(CURLOPT_NOBODY, 1L);
    request.set(CURLOPT_TIMEOUT, settings.lookup_timeout_s);
    Response response = request.perform();
    url = request.redirect();
    // The redirect to a large file's storage is the answer that describes the file.
    if (url.empty() || origin_of(url) != origin_of(settings.endpoint) ||
        !response.header("x-linked-size").empty()) {
      return response;
    }
  }
  throw TransferError(fmt::format("more than {} redirects", kMaxRedirects), 0);
}

Response get(const Settings& settings, const std::string& url, int64_t start,
             const Receiver& receive) {
  Request request(settings, url);
  request.set(CURLOPT_FOLLOWLOCATION, 1L);
  request.set(CURLOPT_MAXREDIRS, kMaxRedirects);
  request.set(CURLOPT_CONNECTTIMEOUT, settings.stall_timeout_s);
  request.set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  request.set(CURLOPT_LOW_SPEED_TIME, settings.stall_timeout_s);
  if (start > 0) request.add_header(fmt::format("Range: bytes={}-", start));
  request.receive_with(receive, start);
  return request.perform();
}

}  // namespace qat::hub
