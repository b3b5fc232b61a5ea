#include "core/recipe/schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "core/models/registry.h"
#include "core/recipe/key_helpers.h"
#include "core/recipe/nested_values.h"
#include "core/recipe/quantization_keys.h"

namespace qat::schema {
namespace {

// Each is in the order of its enum.
constexpr auto kPhaseNames = names("float", "ptq", "qat", "freeze_bn", "freeze_ranges");
constexpr auto kOptimizerNames = names("sgd", "adam", "adamw", "rmsprop");
constexpr auto kScheduleNames = names("constant", "step", "multistep", "exponential", "cosine");
constexpr auto kPrecisionNames = names("auto", "fp32", "tf32", "bf16", "fp16");
constexpr auto kKernelNames = names("fused", "reference");
constexpr auto kInputNames = names("float", "uint8");
constexpr auto kStemNames = names("imagenet", "small");
constexpr auto kHeadChoiceNames = names("auto", "keep", "new");

constexpr std::array kRivals = {names("epochs", "steps"), names("batch_size", "global_batch_size"),
                                names("name", "onnx")};

std::string_view name_of(OptimizerKind kind) {
  return kOptimizerNames.at(static_cast<size_t>(kind));
}

std::string_view name_of(ScheduleKind kind) { return kScheduleNames.at(static_cast<size_t>(kind)); }

template <class Kind>
Key only_for(std::initializer_list<Kind> kinds, Kind chosen, Key key) {
  for (const Kind kind : kinds) key.only_for.push_back(name_of(kind));
  key.in_use = std::ranges::find(kinds, chosen) != kinds.end();
  return key;
}

// Null leaves it to the weights.
Value architecture(std::string& name) {
  Value value = one_of(name, model_names());
  value.read = [&name, read = value.read](const Node& node) {
    name.clear();
    return node.kind == Node::Kind::kNull || read(node);
  };
  value.write = [&name] { return name.empty() ? "null" : name; };
  return value;
}

Value class_weights(ClassWeights& weights) {
  const Value list = numbers(weights.listed, kPositive);
  const Value word = one_of(
      {"none", "balanced"}, [&weights](size_t index) { weights.balanced = index == 1; },
      [&weights] { return weights.balanced ? "balanced" : "none"; });
  return {
      .allowed = "none, balanced, or " + list.allowed,
      .read =
          [&weights, list, word](const Node& node) {
            weights = {};
            return word.read(node) || list.read(node);
          },
      .write = [&weights, list, word] { return (weights.listed.empty() ? word : list).write(); },
      .hint = word.hint};
}

Keys model_keys(ModelOptions& model) {
  return {
      used_if(model.onnx.empty(), {"name", architecture(model.name), "A built-in architecture.",
                                   "that of a hub model or a file of ours; or set `onnx`"}),
      used_if(!model.onnx.empty(),
              free_on_resume({"onnx", path(model.onnx),
                              "A float model with its weights, in place of `name`; see [Your own "
                              "model](onnx.md).",
                              "not set"})),
      free_on_resume({"weights", optional_path(model.weights),
                      "The float weights to start from: safetensors, a file from `torch.save`, a "
                      "run's checkpoint, or "
                      "`hf:OWNER/NAME`. Without them, training starts from scratch."}),
      used_if(!model.prefix.empty(),
              free_on_resume({"prefix", optional_text(model.prefix),
                              "What the backbone's names begin with, in weights that hold several.",
                              "found from the names"})),
      {"stem", one_of(model.stem, kStemNames),
       "`small` keeps the resolution through the first layers, for images of about 32 px.",
       "that of a file of ours, or else `imagenet`"},
      {"width", number(model.width, {.low = 0.1, .high = 8}), "Multiplies a MobileNet's channels."},
      {"norm_eps", number(model.norm_eps, {.high = 0.1}),
       "The epsilon of a transformer's LayerNorms, or of a ConvNeXt's last. 0 leaves it to the "
       "weights."},
      {"drop_path", number(model.drop_path, {.high = 0.9}),
       "How often training skips a branch of a transformer's or ConvNeXt's last block. It rises "
       "from 0 in the first."},
      {"head", one_of(model.head, kHeadChoiceNames),
       "What becomes of the [pretrained head](weights.md#the-head). `keep` takes its outputs in "
       "their order, whatever their names and their score."},
  };
}

Keys distillation_keys(DistillationOptions& distillation) {
  const auto model = [](ModelOptions& teacher) {
    return map_of("distillation.teacher", [&teacher] { return model_keys(teacher); });
  };
  return {
      {"share", number(distillation.share, kZeroToOne),
       "The share of the loss that matches a teacher's logits, and not the labels."},
      {"temperature", number(distillation.temperature, {.low = 0.1, .high = 100}),
       "Divides both models' logits in that part."},
      free_on_resume({"teacher", if_set(distillation.teacher, model),
                      "Another model that teaches in every phase, on the same crops.",
                      "the float model, from the start of QAT"}),
  };
}

Keys training_keys(TrainingOptions& training) {
  return {
      {"class_weights", class_weights(training.class_weights),
       "How much an image of each class counts in the loss. `balanced` gives every class the same "
       "total. With any weights, the best model is the one with the highest balanced top-1."},
      {"fit_head", boolean(training.fit_head),
       "Starts a new head as a linear classifier that is fitted to the pretrained features, and "
       "not at random."},
      {"freeze_bn", boolean(training.freeze_bn),
       "Keeps the pretrained batch-norm statistics in every phase, `float` too."},
      {"keep_zeros", boolean(training.keep_zeros),
       "Weights that start at zero stay there, so that a pruned model stays pruned."},
      {"patience", integer(training.patience, 0, kMaxEpochs),
       "Ends a phase after so many epochs without a better validation score. 0 never does."},
      {"label_smoothing", number(training.label_smoothing, kBelowOne),
       "The share of each label that is spread over all classes."},
      {"clip_grad_norm", number(training.clip_grad_norm, kNonNegative),
       "The largest norm of all gradients together. 0 does not clip."},
      {"accumulation", integer(training.accumulation, 1, kMaxBatchSize),
       "How many passes add up their gradients for one step."},
      {"sync_bn", boolean(training.sync_bn),
       "Normalizes with the batch statistics of all processes together."},
      {"weight_average", number(training.weight_average, kBelowOne),
       "The decay, each step, of a moving average of the weights that is validated and exported in "
       "their place. 0 keeps none."},
      {"reestimate_bn_batches", integer(training.reestimate_bn_batches, 0, kMaxCount),
       "Before each validation, until batch norm is frozen, takes its statistics anew from so many "
       "training batches."},
      {"hand_over_best", boolean(training.hand_over_best),
       "Whether the best model [takes the place of a last one](files.md#which-model-you-get) that "
       "is clearly worse."},
  };
}

Keys export_keys(ExportOptions& exported) {
  return {{"input", one_of(exported.input, kInputNames),
           "What `int8.onnx` takes: normalized NCHW floats, or NHWC pixels, which [it normalizes "
           "itself](apps.md)."},
          {"pack_weights", boolean(exported.pack_weights),
           "Stores codes of up to 4 bits two a byte. `int8.onnx` then needs opset 21."}};
}

Keys runtime_keys(RuntimeOptions& runtime) {
  Keys keys = {
      {"precision", one_of(runtime.precision, kPrecisionNames),
       "The number format of training. On a GPU, auto is bf16, or fp16 without it. On the CPU, all "
       "but fp32 and tf32 [multiply integers and bf16](cpu.md)."},
      {"kernels", one_of(runtime.kernels, kKernelNames),
       "`reference` runs the plain, slow operators that the fused ones are tested against."},
      {"threads", integer(runtime.threads, 0, kMaxThreads),
       "Compute threads per process. 0 takes its share of the cores."},
      {"cuda_graph", boolean(runtime.cuda_graph), "Replays each step as one CUDA graph on a GPU."},
      {"deterministic", boolean(runtime.deterministic),
       "Uses only algorithms that give the same bits on every run."},
      {"log_every_steps", integer(runtime.log_every_steps, 1, kMaxCount),
       "Steps between training rows, and batches between the lines of calibration and validation."},
      {"checkpoint_every_s", number(runtime.checkpoint_every_s, {.high = kMaxSeconds}),
       "Seconds between checkpoints. 0 saves after every step."},
      {"timeout_s", number(runtime.timeout_s, {.high = kMaxSeconds, .excludes_low = true}),
       "Seconds that a process waits for the others before it gives up."},
      {"report_images", integer(runtime.report_images, 0, kMaxReportImages),
       "How many validation images rank the layers in `report.html`. With 0, the run writes none."},
  };
  for (Key& key : keys) key.shapes_result = false;
  return keys;
}

}  // namespace

std::vector<Section> sections_of(Recipe& recipe) {
  return {{"model", model_keys(recipe.model)},
          {"data", data_keys(recipe.data)},
          {"quantization", quantization_keys(recipe.quantization)},
          {"training", training_keys(recipe.training)},
          {"distillation", distillation_keys(recipe.distillation)},
          {"export", export_keys(recipe.exported)},
          {"runtime", runtime_keys(recipe.runtime)}};
}

Keys top_level_keys(Recipe& recipe) {
  return {
      {"seed", integer(recipe.seed, 0, INT64_MAX),
       "Decides the initial weights, the order of the images, augmentation and dropout."},
      free_on_resume({"output", path(recipe.output), "The folder that the run writes to.",
                      "`runs/` and the name of the model, or else of its weights"}),
  };
}

Keys phase_keys(Phase& phase) {
  return {
      required({"kind", one_of(phase.kind, kPhaseNames),
                "Any of these may be left out; the rest come in this order. `ptq` calibrates and "
                "exports, and has no length."}),
      used_if(phase.steps == 0 && phase.kind != PhaseKind::kPtq,
              {"epochs", integer(phase.epochs, 1, kMaxEpochs), "The length of the phase.",
               "required, or `steps`"}),
      used_if(phase.steps != 0,
              {"steps", integer(phase.steps, 1, kMaxCount),
               "Its length in optimizer steps, in place of `epochs`.", "not set"}),
      {"lr", number(phase.lr, kNonNegative), "The learning rate. Setting it restarts the schedule.",
       fmt::format("that of the phase before; in a first phase, {} for `float` and else {}",
                   kFloatLr, kQuantizedLr)},
  };
}

Keys optimizer_keys(OptimizerOptions& optimizer) {
  using enum OptimizerKind;
  const OptimizerKind kind = optimizer.kind;
  return {
      {"name", one_of(optimizer.kind, kOptimizerNames),
       "The update rules are those of `torch.optim`."},
      only_for({kSgd, kRmsProp}, kind,
               {"momentum", number(optimizer.momentum, kBelowOne),
                "The share of the last update that the next one keeps."}),
      only_for({kSgd}, kind, {"nesterov", boolean(optimizer.nesterov), "Nesterov momentum."}),
      only_for({kAdam, kAdamW}, kind,
               {"beta1", number(optimizer.beta1, kBelowOne), "The decay of the mean gradient."}),
      only_for(
          {kAdam, kAdamW}, kind,
          {"beta2", number(optimizer.beta2, kBelowOne), "The decay of the mean squared gradient."}),
      only_for(
          {kRmsProp}, kind,
          {"alpha", number(optimizer.alpha, kBelowOne), "The decay of the mean squared gradient."}),
      only_for({kAdam, kAdamW, kRmsProp}, kind,
               {"eps", number(optimizer.eps, kPositive), "Added to the update's denominator."}),
      {"weight_decay", number(optimizer.weight_decay, kNonNegative),
       "An L2 penalty; `adamw` keeps it apart from the gradient."},
      {"decay_norms_and_biases", boolean(optimizer.decay_norms_and_biases),
       "If false, weight decay spares batch norms and biases."},
  };
}

Keys schedule_keys(ScheduleOptions& schedule) {
  using enum ScheduleKind;
  const ScheduleKind kind = schedule.kind;
  return {
      {"name", one_of(schedule.kind, kScheduleNames), "How the learning rate falls."},
      only_for(
          {kStep, kMultiStep, kExponential}, kind,
          {"gamma", number(schedule.gamma, kPositiveToOne),
           "The factor at each drop; for `exponential`, per epoch.",
           fmt::format("{}; for `exponential`, {}", ScheduleOptions().gamma, kExponentialGamma)}),
      only_for({kStep}, kind,
               {"step_epochs", number(schedule.step_epochs, kPositive), "Epochs between drops."}),
      only_for({kMultiStep}, kind,
               {"milestones", increasing(schedule.milestones, kPositive),
                "When the rate drops, in epochs since the schedule began.", "required"}),
      only_for({kCosine}, kind,
               {"min_lr", number(schedule.min_lr, kNonNegative), "The rate at the end."}),
      {"warmup_epochs", number(schedule.warmup_epochs, kNonNegative),
       "How long the rate takes to rise to `lr`."},
      {"warmup_factor", number(schedule.warmup_factor, kZeroToOne),
       "The share of `lr` that the warm-up starts from."},
  };
}

Node as_named_map(const Node& node) {
  if (node.kind != Node::Kind::kScalar) return node;
  Node name = node;
  name.key = "name";
  return {.kind = Node::Kind::kMap, .key = node.key, .origin = node.origin, .children = {name}};
}

std::string_view rival_of(std::string_view name) {
  for (const auto& [first, second] : kRivals) {
    if (name == first) return second;
    if (name == second) return first;
  }
  return {};
}

std::string dotted(std::string_view prefix, std::string_view name) {
  return fmt::format("{}{}{}", prefix, prefix.empty() ? "" : ".", name);
}

}  // namespace qat::schema

std::string_view qat::name_of(PhaseKind kind) {
  return schema::kPhaseNames.at(static_cast<size_t>(kind));
}
