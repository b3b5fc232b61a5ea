#include "core/run/distillation.h"

#include "core/io/model_files.h"

namespace qat {
namespace {

constexpr const char* kPrefix = "teacher.";

}  // namespace

std::unique_ptr<Teacher> make_teacher(const Graph& graph, const Preprocessing& preprocessing,
                                      const Machine& machine) {
  return std::make_unique<Teacher>(graph, machine.device, machine.type,
                                   normalization_of(preprocessing), *machine.kernels);
}

Distillation::Distillation(const Run& run, Stepper& stepper)
    : student_(run.model),
      stepper_(stepper),
      teaches_itself_(run.recipe.distillation.share > 0 && !run.inputs.teacher) {
  if (run.recipe.distillation.share == 0) return;
  const std::optional<TeacherInputs>& given = run.inputs.teacher;
  teacher_ =
      make_teacher(given ? given->graph : run.model.graph(),
                   given ? given->preprocessing : run.inputs.card.preprocessing, run.machine);
  if (!given) return;
  restore_tensors(teacher_->model().float_state(), given->weights, "the teacher");
  stepper.learn_from(*teacher_);
}

void Distillation::begin_qat() {
  restore(with_prefix(kPrefix, student_.float_state()), "the model");
}

void Distillation::restore(const NamedTensors& checkpoint, const std::string& source) {
  if (!teaches_itself_) return;
  state_ = with_prefix(kPrefix, teacher_->model().float_state());
  restore_tensors(state_, checkpoint, source);
  stepper_.learn_from(*teacher_);
}

}  // namespace qat
