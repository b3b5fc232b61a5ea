// qat-read-weights SOURCE OUTPUT: saves as safetensors what `model.weights: SOURCE` would load.

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/hub/pretrained.h"
#include "core/io/safetensors.h"
#include "core/io/weights_file.h"

int main(int argc, char** argv) {
  if (argc != 3) return qat::kExitBadInput;
  try {
    qat::write_file_atomically(
        argv[2],
        qat::to_safetensors({qat::read_weights(qat::local_weights_file(argv[1])).tensors}));
    return 0;
  } catch (const qat::InputError& error) {
    std::fputs(error.what(), stderr);
    return qat::kExitBadInput;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return qat::kExitFailure;
  }
}
