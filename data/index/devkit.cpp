#include "data/index/devkit.h"

#include <algorithm>
#include <set>

#include "core/base/error.h"
#include "data/index/mat_file.h"

namespace qat {

ClassNames read_devkit_classes(const std::filesystem::path& meta_file) {
  ClassNames ids = read_mat_values(meta_file, "synsets", "WNID");
  if (!std::ranges::all_of(ids, is_wordnet_id)) ids.clear();
  // libmatio may miss a bad checksum. An ID that damage has changed is then another class's, or one
  // that the training split lacks, which is refused later.
  const bool repeats = std::set(ids.begin(), ids.end()).size() < ids.size();
  if (ids.empty() || repeats) {
    throw InputError("{}: this file has {}. Unpack ImageNet's development kit again",
                     meta_file.string(), repeats ? "a WordNet ID twice" : "no WordNet IDs");
  }
  return ids;
}

}  // namespace qat
