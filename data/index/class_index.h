#pragma once

// Class lists that are structured: as JSON, as YAML, or as Python prints a list or a dict.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "data/index/class_readings.h"

namespace qat {

// Nothing if `text`, which is that of `list`, is plain lines. Throws InputError if it is damaged.
std::optional<std::vector<Reading>> index_readings(const std::filesystem::path& list,
                                                   const std::string& text);

}  // namespace qat
