#pragma once

// Checks that ranks and checkpoints belong to one and the same run.

#include <optional>

#include "core/dist/group.h"
#include "core/run/inputs/inputs.h"
#include "core/run/storage/checkpoint.h"
#include "core/run/storage/run_folder.h"

namespace qat {

// A collective. Throws InputError, naming what differs, unless all ranks were given the same run.
void require_same_run(Group& group, const Recipe& recipe, const Inputs& inputs);

// A collective. Throws RunError, naming what differs, unless all ranks hold the same `state`.
void require_same_state(Group& group, const NamedTensors& state, int64_t step);

// A collective: the checkpoint in rank 0's `folder`, if it has one. Other ranks pass null.
std::optional<Checkpoint> share_checkpoint(Group& group, const RunFolder* folder,
                                           const Recipe& recipe);

// What a run's checkpoints hold to know it again.
struct RunIdentity {
  std::string id;
  std::set<std::string> given_keys;
  NamedTensors image_stamps;  // With the images that it holds out.
  std::string default_training;
};

// A collective. `resumed` is null for a new run.
RunIdentity identify_run(const Recipe& given, const Inputs& inputs, const Checkpoint* resumed,
                         int threads, Group& group);

// Lines for the log on what has changed since the checkpoint. Throws InputError if the inputs are
// those of another run.
std::vector<std::string> changes_since(const Checkpoint& checkpoint, const Recipe& recipe,
                                       const Inputs& inputs, const RunIdentity& identity);

// For a start without a checkpoint. Throws InputError if `folder` holds another run.
void claim_folder(const RunFolder& folder, const Recipe& recipe);

}  // namespace qat
