// Imports, calibrates and exports many small models in one process, for the Python tests.
//
//   qat-convert-models [FOLDER]...
//
// Each FOLDER holds recipe.yaml, which names an ONNX file, and images.safetensors with `images`
// (uint8, N x H x W x 3). It gets either `refusal`, or the target's files and logits.safetensors
// with `float`, `simulated`, `exported` and `runs_exactly`. Without a folder, this lists the
// operators that the importer knows.

#include <ATen/Parallel.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/io/onnx_import/import.h"
#include "core/io/onnx_import/operators.h"
#include "core/io/safetensors.h"
#include "core/kernels/cpu/cpu_kernels.h"
#include "core/ptq/passes.h"
#include "core/recipe/recipe_file.h"
#include "core/run/evaluation/classifiers.h"
#include "core/run/machine.h"
#include "core/sources/repeated_batch.h"
#include "core/state/initialization.h"
#include "core/step/stepper.h"

namespace qat {
namespace {

// With one step at a rate of zero, so that every layer also runs backward.
void calibrate(const Model& model, const Recipe& recipe, Kernels& kernels,
               const at::Tensor& images) {
  SingleProcess group;
  Stepper stepper(model, kernels, group,
                  {.normalization = normalization_of(recipe.data.preprocessing),
                   .quantization = recipe.quantization});
  const at::Tensor zeros = at::zeros({images.size(0)}, at::kLong);
  stepper.begin_phase({.mode = {.quantize = true, .batch_statistics = false}});
  RepeatedBatch source({images, zeros, zeros}, at::kCPU);
  passes::calibrate({model, kernels, group, stepper.options(), source});
  stepper.begin_qat();
  stepper.launch({images, zeros, zeros}, 0);
  if (!stepper.finish().value_or(StepReport()).accepted) throw RunError("its step failed");
}

void convert(const std::filesystem::path& folder) {
  const Recipe recipe = load_recipe(folder / "recipe.yaml");
  const at::Tensor images =
      parse_safetensors(read_file(folder / "images.safetensors"), "images").tensors.at("images");
  ImportedModel imported;
  Placement placement;
  try {
    imported = import_onnx(recipe.model.onnx, {{3, images.size(1), images.size(2)}});
    placement = place_for_backend(imported.graph, recipe.quantization);
  } catch (const InputError& error) {
    write_file_atomically(folder / "refusal", error.what());
    return;
  }
  ModelCard card = {.architecture = "drawn",
                    .graph = imported.graph,
                    .preprocessing = recipe.data.preprocessing,
                    .target = recipe.quantization.target,
                    .placement = placement,
                    .packs_weights = recipe.quantization.target == "litert_micro"};
  for (int64_t label = 0; label < card.graph.classes(); ++label) {
    card.class_names.push_back(std::to_string(label));
  }
  const Model model(card.graph, card.placement, at::kCPU);
  for (const auto& [name, tensor] : model.float_state()) {
    tensor.copy_(at::tensor(imported.weights.at(name).values).view(tensor.sizes()));
  }
  const std::unique_ptr<Kernels> kernels = make_cpu_kernels();
  NamedTensors logits = {{"float", float_classifier(model, card.preprocessing, *kernels)(images)}};

  calibrate(model, recipe, *kernels, images);
  const IntegerModel integers = to_integer_model(model);
  const Backend& backend = backend_of(card.target);
  const LoweredModel lowered = backend.lower(integers);
  const OutputFiles files = backend.files_for(card, integers);
  for (const OutputFile& file : files) write_file_atomically(folder / file.name, file.bytes);
  const std::string& bytes = files.front().bytes;
  logits["simulated"] = simulated_classifier(card, integers, {at::kCPU, kernels.get()})(images);
  logits["exported"] = deployed_classifier(backend.open(card, bytes, "export", 1))(images);
  logits["runs_exactly"] = at::scalar_tensor(backend.is_exact(lowered), at::kLong);
  write_file_atomically(folder / "logits.safetensors", to_safetensors({logits}));
}

}  // namespace
}  // namespace qat

int main(int argc, char** argv) {
  if (argc == 1) {
    for (const auto& [type, unused] : qat::onnx_import::all_operators()) fmt::print("{}\n", type);
  }
  at::set_num_threads(1);
  int code = 0;
  for (int index = 1; index < argc; ++index) {
    try {
      qat::convert(argv[index]);
    } catch (const std::exception& error) {
      const std::string_view text = error.what();
      fmt::print(stderr, "{}: {}\n", argv[index], text.substr(0, text.find('\n')));
      code = qat::kExitFailure;
    }
  }
  return code;
}
