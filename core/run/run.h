#pragma once

#include "core/log/console.h"
#include "core/run/batching.h"
#include "core/run/machine.h"
#include "core/run/storage/resume.h"

namespace qat {

// What a run is made of. It all outlives the trainer.
struct Run {
  const Recipe& recipe;
  const Inputs& inputs;
  const RunIdentity& identity;
  const Batching& batching;
  const Machine& machine;
  const Model& model;
  Group& group;
  Console& console;
  const RunFolder* folder;  // Null on every rank but the first.
};

}  // namespace qat
