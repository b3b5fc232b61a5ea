#pragma once

#include <c10/core/Device.h>

#include "core/dist/group.h"

namespace qat {

// A collective: whether a sum, a maximum and a broadcast over `group` give what they should.
bool collectives_work(Group& group, at::Device device);

// A collective. The bytes a second that each rank sends in a large all-reduce: NCCL's "bus
// bandwidth".
double all_reduce_bandwidth(Group& group, at::Device device);

}  // namespace qat
