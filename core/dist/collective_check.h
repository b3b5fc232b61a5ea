#pragma once

#include <c10/core/Device.h>

#include "core/dist/group.h"

namespace qat {

// A collective: whether a sum, a maximum and a broadcast over `group` give what they should.
bool collectives_work(Group& group, at::Device device);

}  // namespace qat
