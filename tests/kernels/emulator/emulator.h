#pragma once

// Plays a CUDA block on the host. Each thread is a fiber that runs until it ends or meets a
// barrier. No thread is then ever in step with another by luck, and the order in which they run is
// reversed from block to block, so a missing barrier shows as a wrong result.

#include <functional>

namespace qat::emulator {

// Throws std::logic_error if threads wait at a barrier that others never reach.
void run_block(unsigned threads, const std::function<void()>& kernel);

unsigned current_thread();
void wait_for_block();
// The value of the lane whose number differs from this one's in the bits of `distance`.
float exchange_in_warp(float value, int distance);

}  // namespace qat::emulator
