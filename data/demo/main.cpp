#include <cstdio>
#include <exception>

#include "core/base/error.h"
#include "data/demo/unpack.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: qat-unpack-demo SHEETS_DIR OUTPUT_DIR\n", stderr);
    return qat::kExitBadInput;
  }
  try {
    qat::unpack_demo(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    const bool bad_input = dynamic_cast<const qat::InputError*>(&error) != nullptr;
    return bad_input ? qat::kExitBadInput : qat::kExitFailure;
  }
}
