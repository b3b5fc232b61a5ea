#pragma once

// The ways to name the classes that a class list offers.

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace qat {

struct ListedClass {
  std::string name;
  int64_t line = 0;  // 0 in a folder or in JSON.
};

// In the order of the model's outputs.
using Reading = std::vector<ListedClass>;

// The usual one comes first. Throws InputError if the list is damaged, out of order or past a
// limit.
std::vector<Reading> readings_of(const std::filesystem::path& list);

// Whether each line has a number, and these would count from 0 or 1 in another order of the lines.
bool has_shuffled_numbers(const Reading& lines);

}  // namespace qat
