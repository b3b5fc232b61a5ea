#include "tests/kernels/emulator/emulator.h"

#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

namespace qat::emulator {
namespace {

constexpr unsigned kMaxThreads = 256;
constexpr unsigned kLanes = 32;
constexpr size_t kStackBytes = 128 << 10;

enum class State : uint8_t { kReady, kAtWarpBarrier, kAtBlockBarrier, kDone };

// Switches use the compiler's own jumps, since swapcontext makes two system calls each time.
struct Fiber {
  std::array<void*, 5> resume_point = {};
  const void* stack = nullptr;
  size_t stack_bytes = 0;
  State state = State::kDone;
  float offered = 0;
};

std::array<Fiber, kMaxThreads> fibers;
Fiber scheduler;
unsigned current = 0;
const std::function<void()>* current_kernel = nullptr;

[[gnu::noinline, gnu::no_sanitize_address]] void jump_to(Fiber& fiber) {
  __builtin_longjmp(fiber.resume_point.data(), 1);
}

// Runs `leave`, which goes to the stack of `to`, and returns when something jumps back to `from`.
[[gnu::noinline, gnu::no_sanitize_address]] void switch_fiber(Fiber& from, Fiber& to,
                                                              void (*leave)(Fiber&) = jump_to) {
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
  if (__builtin_setjmp(from.resume_point.data()) == 0) leave(to);
  __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

void pause_as(State state) {
  fibers[current].state = state;
  switch_fiber(fibers[current], scheduler);
}

void serve_blocks() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.stack_bytes);
  while (true) {
    (*current_kernel)();
    pause_as(State::kDone);
  }
}

// Never returns, so AddressSanitizer must not mark its frame.
[[gnu::no_sanitize_address]] void start(Fiber& fiber) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {const_cast<void*>(fiber.stack), 0, fiber.stack_bytes};
  makecontext(&context, serve_blocks, 0);
  setcontext(&context);
}

void resume(unsigned thread) {
  static std::vector<char> stacks(kMaxThreads * kStackBytes);
  Fiber& fiber = fibers[current = thread];
  const bool is_new = fiber.stack == nullptr;
  fiber.stack = &stacks[thread * kStackBytes];
  fiber.stack_bytes = kStackBytes;
  switch_fiber(scheduler, fiber, is_new ? start : jump_to);
}

// Lets `group` go on if all of it waits at `barrier`.
bool release(std::span<Fiber> group, State barrier) {
  if (!std::ranges::all_of(group, [&](const Fiber& fiber) { return fiber.state == barrier; })) {
    return false;
  }
  for (Fiber& fiber : group) fiber.state = State::kReady;
  return true;
}

}  // namespace

void run_block(unsigned threads, const std::function<void()>& kernel) {
  static bool reversed = false;
  reversed = !reversed;
  const auto ordered = [](unsigned i, unsigned count) { return reversed ? count - 1 - i : i; };
  if (threads > kMaxThreads || threads % kLanes != 0)
    throw std::logic_error("unsupported block size");
  const std::span<Fiber> block(fibers.data(), threads);
  current_kernel = &kernel;
  release(block, State::kDone);
  do {
    for (unsigned warp = 0; warp < threads / kLanes; ++warp) {
      const unsigned first = ordered(warp, threads / kLanes) * kLanes;
      do {
        for (unsigned lane = 0; lane < kLanes; ++lane) resume(first + ordered(lane, kLanes));
      } while (release(block.subspan(first, kLanes), State::kAtWarpBarrier));
    }
  } while (release(block, State::kAtBlockBarrier));
  if (std::ranges::any_of(block, [](const Fiber& fiber) { return fiber.state != State::kDone; })) {
    throw std::logic_error("some threads wait at a barrier that others never reach");
  }
}

unsigned current_thread() { return current; }

void wait_for_block() { pause_as(State::kAtBlockBarrier); }

float exchange_in_warp(float value, int distance) {
  fibers[current].offered = value;
  pause_as(State::kAtWarpBarrier);
  const float received = fibers[current ^ static_cast<unsigned>(distance)].offered;
  pause_as(State::kAtWarpBarrier);
  return received;
}

}  // namespace qat::emulator
