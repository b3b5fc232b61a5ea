#pragma once

// Requests through libcurl. The token goes only to the endpoint's own scheme, host and port.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "core/base/error.h"
#include "core/hub/settings.h"

namespace qat::hub {

// A failure that another attempt may not meet.
class TransferError : public RunError {
 public:
  explicit TransferError(std::string_view cause, double asked_wait_s = -1)
      : RunError("{}", cause), wait_s(asked_wait_s) {}

  double wait_s;  // What the server asked for, or below zero.
};

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  // By their names in lower case.

  // Empty if there is none.
  [[nodiscard]] std::string header(const std::string& name) const;
};

// Follows redirects until one leaves the endpoint's server. Throws TransferError if no answer
// comes.
Response head(const Settings& settings, std::string url);

// Is given each piece of a file, and its position.
using Receiver = std::function<void(int64_t, std::string_view)>;

// Asks for the file from `start` on, which a server may ignore. The body of an error is dropped.
// Throws TransferError if the transfer breaks, and whatever `receive` throws.
Response get(const Settings& settings, const std::string& url, int64_t start,
             const Receiver& receive);

}  // namespace qat::hub
