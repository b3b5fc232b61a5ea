#include "core/dist/agent_store.h"

#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "core/launch/stop_signal.h"

namespace qat {
namespace {

// A store is serving before anyone is sent to it, so connecting takes no patience.
constexpr std::chrono::seconds kConnectTimeout(60);

c10::intrusive_ptr<c10d::Store> connect_to_store(const Endpoint& endpoint) {
  // c10d takes a signal that interrupts one of its waits for an error.
  const StopSignalsBlocked blocked;
  c10d::TCPStoreOptions options;
  options.port = static_cast<uint16_t>(endpoint.port);
  options.timeout = kConnectTimeout;
  options.waitWorkers = false;
  options.useLibUV = false;  // Not every build has it.
  return c10::make_intrusive<c10d::TCPStore>(endpoint.host, options);
}

}  // namespace

void put_in_store(const Endpoint& endpoint, const std::string& key, const std::string& value) {
  const auto store = connect_to_store(endpoint);
  store->set(key, value);
  store->check({key});  // Unlike set, it waits for the server.
}

std::string get_from_store(const Endpoint& endpoint, const std::string& key,
                           const std::function<void()>& pause) {
  const auto store = connect_to_store(endpoint);
  while (!store->check({key})) pause();
  const StopSignalsBlocked blocked;
  return store->get_to_str(key);
}

}  // namespace qat
