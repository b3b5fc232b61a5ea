#include "core/formats/weights_file.h"

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/formats/safetensors.h"

namespace qat {

NamedTensors read_weights(const std::filesystem::path& path) {
  if (path.empty()) return {};
  if (path.string().starts_with("hf:")) {
    throw InputError(
        "{}: this version does not download. Fetch the model's model.safetensors and give its path",
        path.string());
  }
  return parse_safetensors(read_file(path), path.string()).tensors;
}

}  // namespace qat
