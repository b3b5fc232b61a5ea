#pragma once

#include <functional>
#include <string>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "core/launch/messages.h"

namespace qat {

// The store through which Gloo and NCCL exchange their addresses. Every rank has a copy, and what
// one sets reaches all through the coordinator. c10d's own server would be open to anyone.
class RelayedStore final : public c10d::HashStore {
 public:
  explicit RelayedStore(std::function<void(const Post&)> send) : send_(std::move(send)) {}

  void deliver(const Post& post) { HashStore::set(post.key, post.value); }

  void set(const std::string& key, const Bytes& value) override { send_({key, value}); }
  void multiSet(const std::vector<std::string>& keys, const std::vector<Bytes>& values) override {
    for (size_t index = 0; index < keys.size(); ++index) set(keys[index], values.at(index));
  }

  // These would change one copy alone.
  int64_t add(const std::string& key, int64_t /*value*/) override { refuse_to_update(key); }
  void append(const std::string& key, const Bytes& /*value*/) override { refuse_to_update(key); }
  Bytes compareSet(const std::string& key, const Bytes& /*old*/, const Bytes& /*value*/) override {
    refuse_to_update(key);
  }

 private:
  [[noreturn]] static void refuse_to_update(const std::string& key) {
    throw RunError("libtorch updates '{}' in the ranks' store, which can only set and get", key);
  }

  std::function<void(const Post&)> send_;
};

}  // namespace qat
