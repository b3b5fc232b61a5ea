#pragma once

#include "data/split_reader.h"

namespace qat {

// Labels are positions in `classes`, of which the split may lack some. Without `classes` they are
// the split's own: its sorted names, or 0 to the highest of its numbers.
//
// Throws InputError if the split is missing, empty or unreadable. So does a lesser fault, such as
// an unknown class, unless `on_problem` takes it; an unknown class then joins the others.
ImageFolder index_split(const Split& split, const ClassNames& classes = {},
                        const ProblemHandler& on_problem = {});

}  // namespace qat
