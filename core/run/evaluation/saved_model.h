#pragma once

#include <filesystem>
#include <memory>

#include "core/run/evaluation/classifiers.h"
#include "core/run/machine.h"

namespace qat {

// Any of a run's model files, ready to classify.
struct SavedModel {
  ModelCard card;
  std::string_view kind;  // As in the log: "float", "simulated" or "int8".
  std::unique_ptr<Model> state;
  Classifier classifier;
};

// Tells files apart by their content. A checkpoint gives its simulation once QAT has begun, and
// its float model before. `machine` must outlive the result.
SavedModel load_saved_model(const std::filesystem::path& path, const Machine& machine);

}  // namespace qat
