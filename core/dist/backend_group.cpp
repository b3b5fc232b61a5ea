#include "core/dist/backend_group.h"

#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>

#include "core/dist/backends.h"
#include "core/launch/activity.h"
#include "core/launch/awake_clock.h"
#include "core/launch/stop_signal.h"

namespace qat {
namespace {

// Runs a call into c10d that other ranks take part in.
auto with_peers(const auto& call) {
  const WaitingForPeers waiting;
  try {
    return call();
  } catch (const c10::Error& error) {
    throw CollectiveError("cannot communicate with the other ranks: {}",
                          error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw CollectiveError("cannot communicate with the other ranks: {}", error.what());
  }
}

class BackendGroup final : public Group {
 public:
  BackendGroup(const Connection& connection, const GroupOptions& options)
      : backend_(connection.backend), transport_(connection.transport), device_(options.device) {
    if (!connection.fault || options.size == 1) return;
    watcher_ = std::jthread(
        [this, fault = connection.fault, report = options.on_fault](const std::stop_token& stop) {
          std::optional<std::string> cause;
          for (; !cause && !stop.stop_requested(); std::this_thread::sleep_for(kTick)) {
            const std::scoped_lock lock(waiting_);
            if (!has_failed_) cause = fault();
          }
          if (cause) report(fmt::format("cannot communicate with the other ranks: {}", *cause));
        });
  }
  BackendGroup(const BackendGroup&) = delete;
  BackendGroup& operator=(const BackendGroup&) = delete;

  ~BackendGroup() override {
    watcher_ = {};  // It reads what the shutdown frees.
    try {
      backend_->shutdown();
    } catch (const std::exception&) {
      // The work is over, and a device that fails now must not turn its outcome into a crash.
      return;
    }
  }

  [[nodiscard]] int rank() const override { return backend_->getRank(); }
  [[nodiscard]] int size() const override { return backend_->getSize(); }
  [[nodiscard]] std::string transport() const override { return transport_(); }

  Pending start_all_reduce(const at::Tensor& tensor, Reduction reduction) override {
    if (tensor.numel() == 0) return [] {};
    std::vector<at::Tensor> tensors = {tensor};
    c10d::AllreduceOptions options;
    options.reduceOp = reduction == Reduction::kSum ? c10d::ReduceOp::SUM : c10d::ReduceOp::MAX;
    return [this, work = with_peers([&] { return backend_->allreduce(tensors, options); })] {
      with_peers([&] { wait_for(work); });
    };
  }

  std::string broadcast(std::string bytes) override {
    const int64_t length = lengths_of(bytes)[0];
    if (length == 0) return {};
    std::vector<at::Tensor> tensors = {to_tensor(rank() == 0 ? bytes : std::string_view(), length)};
    return with_peers([&] {
      wait_for(backend_->broadcast(tensors));
      return to_bytes(tensors[0], length);
    });
  }

  std::vector<std::string> all_gather(std::string_view bytes) override {
    const std::vector<int64_t> lengths = lengths_of(bytes);
    const int64_t longest = std::ranges::max(lengths);
    std::vector<std::string> gathered(lengths.size());
    if (longest == 0) return gathered;
    const at::Tensor rows = gather_rows(to_tensor(bytes, longest));
    for (int peer = 0; peer < size(); ++peer) gathered[peer] = to_bytes(rows[peer], lengths[peer]);
    return gathered;
  }

  // Gloo takes a caller's word for its rank, so whoever calls first could stand in for one.
  void check_links(const std::function<std::string(int, int)>& password) {
    std::string own;
    std::string expected;
    for (int peer = 0; peer < size(); ++peer) {
      own += password(rank(), peer);
      expected += password(peer, rank());
    }
    at::Tensor sent = to_tensor(own, std::ssize(own));
    at::Tensor heard = to_tensor("", std::ssize(own));
    std::vector<int64_t> equal_shares;
    backend_->alltoall_base(heard, sent, equal_shares, equal_shares)->wait();
    if (to_bytes(heard, std::ssize(own)) != expected) {
      throw RunError("a stranger has taken a rank's place in Gloo. Start the run again");
    }
  }

 private:
  // A wait that throws has freed what the watcher reads. With NCCL, it does not block the host.
  void wait_for(const c10::intrusive_ptr<c10d::Work>& work) {
    const std::scoped_lock lock(waiting_);
    const bool had_failed = std::exchange(has_failed_, true);
    work->wait();
    has_failed_ = had_failed;
  }

  // Each rank's `row`, stacked on the CPU.
  at::Tensor gather_rows(const at::Tensor& row) {
    const at::Tensor rows = at::empty({size(), row.numel()}, row.options());
    std::vector<std::vector<at::Tensor>> outputs = {rows.unbind()};
    std::vector<at::Tensor> inputs = {row};
    return with_peers([&] {
      wait_for(backend_->allgather(outputs, inputs));
      return rows.cpu();
    });
  }

  std::vector<int64_t> lengths_of(std::string_view bytes) {
    const at::Tensor lengths =
        gather_rows(at::full({1}, std::ssize(bytes), at::dtype(at::kLong).device(device_)));
    const auto* const first = lengths.const_data_ptr<int64_t>();
    return {first, first + size()};
  }

  // Padded with zeros to `length`.
  [[nodiscard]] at::Tensor to_tensor(std::string_view bytes, int64_t length) const {
    const at::Tensor tensor = at::zeros({length}, at::kByte);
    std::ranges::copy(bytes, static_cast<char*>(tensor.data_ptr()));
    return tensor.to(device_);
  }

  static std::string to_bytes(const at::Tensor& tensor, int64_t length) {
    const at::Tensor on_cpu = tensor.cpu();
    return {static_cast<const char*>(on_cpu.const_data_ptr()), static_cast<size_t>(length)};
  }

  c10::intrusive_ptr<c10d::Backend> backend_;
  std::function<std::string()> transport_;
  at::Device device_;
  std::mutex waiting_;
  bool has_failed_ = false;
  std::jthread watcher_;
};

auto* connector_for(at::Device device) {
#ifdef QAT_CUDA
  if (device.is_cuda()) return &connect_nccl;
#endif
  if (device.is_cpu()) return &connect_gloo;
  throw InputError("this build cannot join ranks on the device {}. Use --device cpu", device.str());
}

}  // namespace

std::unique_ptr<Group> connect_group(const GroupOptions& options) {
  auto* const connect = connector_for(options.device);
  // The backend's threads inherit the mask, so no signal ever interrupts their system calls.
  const StopSignalsBlocked blocked;
  return with_peers([&] {
    options.store->setTimeout(kBackendTimeout);
    auto group = std::make_unique<BackendGroup>(connect(options), options);
    // NCCL asks its callers for a random number, which it hands out through the store.
    if (options.size > 1 && options.device.is_cpu()) group->check_links(options.password);
    return group;
  });
}

}  // namespace qat
