#include "cmd/shared_files.h"

namespace qat {

std::filesystem::path shared_folder() {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path programs = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  const fs::path in_build_tree = programs / "share";
  return fs::exists(in_build_tree / "demo", ignored)
             ? in_build_tree
             : (programs / QAT_SHARED_FROM_BIN).lexically_normal();
}

}  // namespace qat
