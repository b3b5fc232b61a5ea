// Shows the Python tests what a recipe's augmentation makes of its training images.
//
//   qat-dump-augmented RECIPE EPOCHS OUTPUT
//
// OUTPUT has the tensors of every step. With mixing it also has seeded logits, and their loss.

#include <ATen/ops/stack.h>

#include "core/base/files.h"
#include "core/io/safetensors.h"
#include "core/recipe/recipe_file.h"
#include "core/run/inputs/data_set.h"
#include "core/run/machine.h"
#include "core/step/loss.h"
#include "tests/support/program.h"

namespace qat {
namespace {

void dump(const std::vector<std::string>& arguments) {
  const Recipe recipe = load_recipe(arguments.at(0));
  const ImageFolder images = read_data_set(recipe).train;
  const std::unique_ptr<BatchSource> source =
      training_source(recipe, images, Machine(), SingleProcess(), recipe.data.batch_size);
  std::map<std::string, std::vector<at::Tensor>> steps;
  const auto keep = [&](const char* name, const at::Tensor& tensor) {
    steps[name].push_back(tensor.clone());
  };
  for (int64_t epoch = 0; epoch < std::stoll(arguments.at(1)); ++epoch) {
    source->start({.epoch = epoch});
    while (const std::optional<StepInput> step = source->next()) {
      keep("images", step->images);
      keep("labels", step->labels);
      if (!step->second_labels.defined()) continue;
      const at::Tensor logits =
          step->images.flatten(1).slice(1, 0, std::ssize(images.class_names())).div(50);
      const Loss loss = cross_entropy(logits, step->labels, recipe.training.label_smoothing,
                                      step->second_labels, step->second_shares);
      keep("shares", step->second_shares);
      keep("logits", logits);
      keep("loss", loss.sum);
      keep("gradient", loss.gradient);
    }
  }
  NamedTensors tensors;
  for (const auto& [name, each] : steps) tensors[name] = at::stack(each);
  write_file_atomically(arguments.at(2), to_safetensors({tensors}));
}

}  // namespace
}  // namespace qat

int main(int argc, char** argv) { return qat::testing::run_program(argc, argv, qat::dump); }
