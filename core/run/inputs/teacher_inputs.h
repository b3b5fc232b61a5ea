#pragma once

#include "core/run/inputs/head_matching.h"
#include "core/run/inputs/recipe_model.h"

namespace qat {

// A model to distil from. Its weights are a whole float_state().
struct TeacherInputs {
  Graph graph;
  NamedTensors weights;
  Preprocessing preprocessing;  // The student's, with its own mean and deviation.
  bool needs_proof = false;     // As in HeadMatch.
};

// Throws InputError if it has no weights, or no output for one of the student's classes.
TeacherInputs read_teacher(const ModelOptions& given, const ModelCard& student,
                           const ClassSelection& classes);

}  // namespace qat
