#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "core/kernels/kernels.h"

namespace qat {

// In ascending order: a CPU that runs one runs those before it.
enum class InstructionSet : uint8_t { kBaseline, kAvx2, kAvx512, kAvx512Vnni, kAmx };

InstructionSet best_instruction_set();
std::string_view name_of(InstructionSet instructions);

// For float32 elements only. Results do not depend on the number of threads.
std::unique_ptr<Kernels> make_cpu_kernels(InstructionSet instructions = best_instruction_set());

}  // namespace qat
