#pragma once

// Checks that ranks and checkpoints belong to one and the same run.

#include <optional>

#include "core/dist/group.h"
#include "core/train/checkpoint.h"
#include "core/train/inputs.h"
#include "core/train/run_folder.h"

namespace qat {

// A collective. Throws InputError, naming what differs, unless all ranks were given the same run.
void require_same_run(Group& group, const Recipe& recipe, const Inputs& inputs);

// A collective. Throws RunError, naming what differs, unless all ranks hold the same `state`.
void require_same_state(Group& group, const NamedTensors& state, int64_t step);

// A collective: the checkpoint in rank 0's `folder`, if it has one. Other ranks pass null. Throws
// InputError, naming what differs, if the folder holds another run.
std::optional<Checkpoint> find_checkpoint(Group& group, const RunFolder* folder,
                                          const Recipe& recipe, const Inputs& inputs);

}  // namespace qat
