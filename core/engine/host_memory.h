#pragma once

namespace qat {

// By default glibc gives every large block back to the kernel, and the page faults of getting it
// again can double a step. This keeps blocks in the heap, where the next step finds them.
void keep_freed_memory();

// For the end of a stage, whose blocks have sizes that the next has no use for.
void give_back_freed_memory();

}  // namespace qat
