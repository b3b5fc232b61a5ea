#pragma once

// Finds a split's images and what each is called, in whichever of the layouts it has.

#include <functional>
#include <string>
#include <vector>

#include "data/index/image_folder.h"
#include "data/index/layout.h"

namespace qat {

// Takes the message for a fault after which indexing could go on.
using ProblemHandler = std::function<void(const std::string& message)>;
// Is called now and then while shards are listed, which can take minutes. It may be empty.
using ProgressHandler = std::function<void()>;

// A label as the data set spells it.
struct Label {
  std::string text;
  std::string origin;  // Its class folder, or the first line that has it.
  int64_t images = 0;
};

struct RawSplit {
  ImageFolder images;  // Their labels are positions in `labels`.
  std::vector<Label> labels;
  bool may_be_numbers = false;  // The labels were written in a file, so they may count classes.
};

// Class folders give torchvision's order, shards their own, and the other layouts that of the
// paths. Throws InputError if there are no images, or if the split is in none of the layouts.
RawSplit read_split(const Split& split, const ProblemHandler& on_problem,
                    const ProgressHandler& on_progress);

}  // namespace qat
