#include "core/dist/collective_check.h"

#include <ATen/ops/arange.h>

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

}  // namespace qat
