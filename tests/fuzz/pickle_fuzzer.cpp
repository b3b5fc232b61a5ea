#include "core/io/tensor_files/torch_file.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/stored_tensors.h"

// Pickles as they come: in a zip archive, or in the legacy stream.
void qat::testing::fuzz(std::string_view bytes) { use_all(index_torch_file(bytes, "file")); }
