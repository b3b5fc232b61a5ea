#pragma once

#include "data/index/split_reader.h"
#include "data/preprocessing.h"

namespace qat {

// Labels are positions in `classes`, of which the split may lack some. Without `classes` they are
// the split's own: its sorted names, or 0 to the highest of its numbers.
//
// Throws InputError if the split is missing, empty or unreadable. So does a lesser fault, such as
// an unknown class, unless `on_problem` takes it; an unknown class then joins the others.
ImageFolder index_split(const Split& split, const ClassNames& classes = {},
                        const ProblemHandler& on_problem = {},
                        const ProgressHandler& on_progress = {});

LabelsInUse labels_in(const Split& split);

// Those of `layout.classes`, if that is set, under the names that the training split uses.
ClassNames listed_classes_of(const std::filesystem::path& root, const DataLayout& layout);

// Throws InputError if there is nothing to tell apart.
void require_several_classes(const ImageFolder& train, const Split& split);

// If `images` has left pictures out, throws InputError, or returns the warning if they may be
// skipped. Else returns nothing.
std::string account_for_left_out(const ImageFolder& images, BadImages bad_images);

}  // namespace qat
