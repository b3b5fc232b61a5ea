#pragma once

#include <string>
#include <string_view>

namespace qat::hub {

// The scheme, host and port as libcurl reads them, or nothing if `url` is malformed.
std::string origin_of(const std::string& url);

// To and from percent-encoding.
std::string escaped(std::string_view text);
std::string unescaped(std::string_view text);

// With *** for any user and password, also where the URL is malformed.
std::string without_password(std::string_view url);

}  // namespace qat::hub
