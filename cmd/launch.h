#pragma once

#include <functional>

#include "cmd/commands.h"
#include "core/dist/job.h"

namespace qat {

// What one process was given.
struct Rank {
  Group& group;
  const Topology& topology;
  at::Device device;
  int cores;
};

struct LaunchPolicy {
  bool uses_all_gpus = false;     // Unless --nproc says otherwise.
  bool examines_backend = false;  // See JobOptions.
  double timeout_s = 600;
  // Called on rank 0 only. See JobOptions::on_failure.
  std::function<void(const std::string&)> on_failure;
};

// Whether `device` ("cpu", "cuda" or empty) means CUDA here. Throws InputError if it asks for a GPU
// and there is none.
bool wants_cuda(const std::string& device);

// The same choice, for a command that is always one process.
at::Device single_device(const std::string& device);

// Runs `body` on every rank: in processes that it starts, as one rank of a launcher's job, or in
// this process alone. Returns the exit code.
int launch(const LaunchArguments& arguments, const LaunchPolicy& policy,
           const std::function<int(const Rank&)>& body);

}  // namespace qat
