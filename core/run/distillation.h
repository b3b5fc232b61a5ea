#pragma once

#include <memory>

#include "core/run/run.h"
#include "core/step/stepper.h"

namespace qat {

// It has no weights yet.
std::unique_ptr<Teacher> make_teacher(const Graph& graph, const Preprocessing& preprocessing,
                                      const Machine& machine);

// Gives a run's steps their teacher, if the recipe asks for one. A teacher that it names teaches in
// every phase. Otherwise the model's own float weights do, from the start of QAT.
class Distillation {
 public:
  Distillation(const Run& run, Stepper& stepper);

  void begin_qat();
  // For a resume within QAT.
  void restore(const NamedTensors& checkpoint, const std::string& source);
  // The one that the recipe names.
  [[nodiscard]] const Model& teacher() const { return teacher_->model(); }

  // Views of the model's own float weights, once they teach.
  [[nodiscard]] const NamedTensors& state() const { return state_; }

 private:
  const Model& student_;
  Stepper& stepper_;
  bool teaches_itself_;
  std::unique_ptr<Teacher> teacher_;
  NamedTensors state_;
};

}  // namespace qat
