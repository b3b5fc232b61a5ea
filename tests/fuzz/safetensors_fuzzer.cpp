#include <algorithm>
#include <string>

#include "core/io/tensor_files/safetensors_reader.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/stored_tensors.h"

// Most edits to a header change its length. So an input that starts with the JSON is given the
// length of its first line, and any other is taken as it is.
void qat::testing::fuzz(std::string_view bytes) {
  std::vector<char> file;
  if (bytes.starts_with('{')) {
    const uint64_t length = std::min(bytes.find('\n'), bytes.size() - 1) + 1;
    for (unsigned shift = 0; shift < 64; shift += 8)
      file.push_back(static_cast<char>(length >> shift));
  }
  file.insert(file.end(), bytes.begin(), bytes.end());
  file.shrink_to_fit();
  use_all(index_safetensors({file.data(), file.size()}, "file").tensors);
}
