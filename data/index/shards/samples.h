#pragma once

#include "data/index/split_reader.h"

namespace qat {

// The samples of the WebDataset shards that `pattern` names, in their order. Throws InputError if a
// shard cannot be used, or has no sample.
RawSplit read_shards(const std::filesystem::path& pattern, const ProgressHandler& on_progress);

}  // namespace qat
