#pragma once

#include <c10/util/intrusive_ptr.h>

#include <functional>
#include <memory>
#include <string>

#include "core/dist/sockets.h"

namespace c10d {
class Store;
}

// c10d's key-value store, through which Gloo and NCCL exchange their addresses.

namespace qat {

// Serves a store on `listener`, which can be reached at `host`, until the result is destroyed.
std::shared_ptr<c10d::Store> serve_store(FileDescriptor listener, const std::string& host);

c10::intrusive_ptr<c10d::Store> connect_to_store(const Endpoint& endpoint);

void put_in_store(const Endpoint& endpoint, const std::string& key, const std::string& value);

// Calls `pause` for as long as the key is missing.
std::string get_from_store(const Endpoint& endpoint, const std::string& key,
                           const std::function<void()>& pause);

// c10d logs a stack trace on every rank when one goes away. TORCH_CPP_LOG_LEVEL brings them back.
void silence_c10d();

}  // namespace qat
