#pragma once

#include <filesystem>
#include <memory>

#include "core/run/evaluation/classifiers.h"
#include "core/run/machine.h"

namespace qat {

inline constexpr std::string_view kForeignKind = "onnx";

// Any of a run's model files, or another tool's ONNX classifier, ready to classify.
struct SavedModel {
  ModelCard card;         // Another tool's has only preprocessing, and any classes that were given.
  std::string_view kind;  // As in the log: "float", "simulated" or "int8". Or kForeignKind.
  std::unique_ptr<Model> state;
  Classifier classifier;
  int64_t outputs = card.graph.classes();
  std::string note;  // For people: where it runs, or what another tool's file does not say.
  std::function<Trace(const at::Tensor& pixels)> trace;  // Empty for a float model.
};

// Tells files apart by their content. A checkpoint gives its simulation once QAT has begun, and
// its float model before. `overrides` are KEY=VALUE, for the recipe's keys of preprocessing and for
// data.classes. `machine` must outlive the result.
SavedModel load_saved_model(const std::filesystem::path& path,
                            const std::vector<std::string>& overrides, const Machine& machine);

}  // namespace qat
