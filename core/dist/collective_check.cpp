#include "core/dist/collective_check.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>

#include <chrono>

namespace qat {

bool collectives_work(Group& group, at::Device device) {
  const at::Tensor ramp = at::arange(1000, at::dtype(at::kFloat).device(device));
  const at::Tensor sums = ramp.mul(group.rank() + 1);
  const at::Tensor maxima = sums.clone();
  group.all_reduce(sums, Reduction::kSum);
  group.all_reduce(maxima, Reduction::kMax);
  const std::string sender = group.broadcast(std::to_string(group.rank()));
  const int ranks = group.size();
  return sums.equal(ramp.mul(ranks * (ranks + 1) / 2)) && maxima.equal(ramp.mul(ranks)) &&
         sender == "0";
}

double all_reduce_bandwidth(Group& group, at::Device device) {
  constexpr int kRounds = 5;
  // About the largest bucket of gradients.
  const at::Tensor values = at::ones({8 << 20}, at::dtype(at::kFloat).device(device));
  const auto seconds_for = [&](int rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < rounds; ++round) group.all_reduce(values, Reduction::kSum);
    values[0].item();  // Waits for the device.
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  seconds_for(1);  // It connects.
  const double sent =
      2.0 * (group.size() - 1) / group.size() * static_cast<double>(values.nbytes());
  return kRounds * sent / seconds_for(kRounds);
}

}  // namespace qat
