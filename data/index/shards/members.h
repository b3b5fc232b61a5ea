#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace qat {

struct Member {
  std::string name;
  int64_t offset = 0;
  int64_t size = 0;
  bool is_in_place = true;  // A link's bytes are not, nor a sparse file's.
  std::string label;        // The text of a .cls.
};

inline bool holds_label(std::string_view name) {
  return name.ends_with(".cls") || name.ends_with(".CLS");
}

// A tar file's members but its folders, in their order. It reads only headers and labels. Throws
// InputError if the file is missing, compressed, damaged or cut.
std::vector<Member> list_members(const std::filesystem::path& shard);

}  // namespace qat
