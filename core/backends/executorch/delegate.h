#pragma once

// What ExecuTorch's XNNPACK delegate is given, with a step for each call of a translated model.

#include "core/backends/tflite/file.h"

namespace qat::executorch {

#pragma pack(push, 1)
struct DelegateHeader {
  uint32_t zeros = 0;
  std::array<char, 4> magic = {'X', 'H', '0', '0'};
  uint16_t size = sizeof(DelegateHeader);
  uint32_t network_offset = 0;
  uint32_t network_size = 0;
  uint32_t constants_offset = 0;
  uint64_t constants_size = 0;
};
#pragma pack(pop)

std::vector<uint8_t> write_delegate(const tflite::FileT& file);

// The values lose their names. Throws std::logic_error for what we did not write.
tflite::FileT read_delegate(const std::vector<uint8_t>& payload);

}  // namespace qat::executorch
