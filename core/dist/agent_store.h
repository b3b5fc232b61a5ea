#pragma once

#include <functional>
#include <string>

#include "core/launch/sockets.h"

// The key-value store of torchrun's agent. Whoever reaches it can read and write it.

namespace qat {

void put_in_store(const Endpoint& endpoint, const std::string& key, const std::string& value);

// Calls `pause` for as long as the key is missing.
std::string get_from_store(const Endpoint& endpoint, const std::string& key,
                           const std::function<void()>& pause);

}  // namespace qat
