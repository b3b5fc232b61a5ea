#pragma once

#include <string>

#include "core/dist/group.h"
#include "core/run/storage/checkpoint.h"
#include "core/run/storage/run_folder.h"

namespace qat {

// A collective. If `recipe` is longer than the checkpoint's plan, this takes the checkpoint back to
// the end of the first phase that grew, and returns a line for the log. The state that it then
// lacks starts anew. Only rank 0 has a `folder`.
std::string reopen(Checkpoint& checkpoint, const Recipe& recipe, const RunFolder* folder,
                   Group& group);

}  // namespace qat
