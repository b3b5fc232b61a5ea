#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace qat {

enum class Reduction : uint8_t { kSum, kMax };

// The ranks of one run. Every rank must make the same calls in the same order.
class Group {
 public:
  // Finishes a collective. On a GPU it orders the current stream and does not block the host.
  using Pending = std::function<void()>;

  virtual ~Group() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  // For people: what has carried this rank's collectives so far. Empty if that is not known.
  [[nodiscard]] virtual std::string transport() const { return {}; }

  // In place, on a contiguous tensor of the group's device. Every rank gets the same bits.
  [[nodiscard]] virtual Pending start_all_reduce(const at::Tensor& tensor, Reduction reduction) = 0;

  // Rank 0's bytes, on every rank.
  virtual std::string broadcast(std::string bytes) = 0;
  // Each rank's bytes, in rank order, on every rank.
  virtual std::vector<std::string> all_gather(std::string_view bytes) = 0;

  void all_reduce(const at::Tensor& tensor, Reduction reduction) {
    start_all_reduce(tensor, reduction)();
  }
};

// Every rank's values, end to end.
template <class T>
std::vector<T> all_gather_values(Group& group, std::span<const T> own) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::vector<T> all;
  for (const std::string& bytes :
       group.all_gather({reinterpret_cast<const char*>(own.data()), own.size_bytes()})) {
    const size_t before = all.size();
    all.resize(before + bytes.size() / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(all.data() + before), bytes.size());
  }
  return all;
}

// A run of one process, in which collectives have nothing to do.
class SingleProcess final : public Group {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  Pending start_all_reduce(const at::Tensor& /*tensor*/, Reduction /*reduction*/) override {
    return [] {};
  }
  std::string broadcast(std::string bytes) override { return bytes; }
  std::vector<std::string> all_gather(std::string_view bytes) override {
    return {std::string(bytes)};
  }
};

}  // namespace qat
