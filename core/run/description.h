// The lines with which a run's log begins.
#pragma once

#include "core/launch/topology.h"
#include "core/log/console.h"
#include "core/run/batching.h"
#include "core/run/preparation.h"

namespace qat {

void describe_run(const Preparation& run, const Batching& batching, Console& console);
void describe_place(const Recipe& recipe, const Machine& machine, const Topology& topology,
                    Console& console);

}  // namespace qat
