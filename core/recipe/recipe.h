#pragma once

// A recipe as plain data, with its defaults. schema.cpp declares each key's range and help.

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/kernels/optimizer_options.h"
#include "core/quant/options.h"
#include "core/recipe/data_options.h"
#include "core/step/phase_rules.h"

namespace qat {

enum class ScheduleKind : uint8_t { kConstant, kStep, kMultiStep, kExponential, kCosine };
enum class Precision : uint8_t { kAuto, kFp32, kTf32, kBf16, kFp16 };
enum class KernelChoice : uint8_t { kFused, kReference };
enum class Stem : uint8_t { kImageNet, kSmall };
enum class HeadChoice : uint8_t { kAuto, kKeep, kNew };

struct ModelOptions {
  // With `onnx`, that file's name without its extension. Empty if `weights` are to say.
  std::string name;
  std::filesystem::path onnx;
  std::filesystem::path weights;  // Empty: those of the ONNX file, or else random ones.
  Stem stem = Stem::kImageNet;
  double width = 1;
  double norm_eps = 0;  // 0: that of the library which wrote the weights.
  double drop_path = 0;
  HeadChoice head = HeadChoice::kAuto;
  std::string prefix;  // Of the backbone's names in `weights`. Empty: it is found.
};

struct DistillationOptions {
  double share = 0;  // Of the loss. 0: there is no teacher.
  double temperature = 1;
  std::optional<ModelOptions> teacher;  // None: the model itself, as it was when QAT began.
};

struct ScheduleOptions {
  ScheduleKind kind = ScheduleKind::kConstant;
  double gamma = 0.1;
  double step_epochs = 30;
  std::vector<double> milestones;  // In epochs since the schedule began.
  double min_lr = 0;
  double warmup_epochs = 0;
  double warmup_factor = 0.01;
};

// What a phase does not set is already filled in from the phase before.
struct Phase {
  PhaseKind kind = PhaseKind::kFloat;
  int64_t epochs = 0;  // Exactly one of epochs and steps is not 0, except in ptq.
  int64_t steps = 0;
  double lr = 0;
  OptimizerOptions optimizer;
  ScheduleOptions schedule;
  bool starts_optimizer = false;  // It is the first phase, or it sets `optimizer`.
  bool starts_schedule = false;   // It is the first phase, or it sets `lr` or `schedule`.
};

struct ClassWeights {
  bool balanced = false;
  std::vector<double> listed;  // If neither, all classes count the same for each image.

  [[nodiscard]] bool in_use() const { return balanced || !listed.empty(); }
};

struct TrainingOptions {
  ClassWeights class_weights;
  bool fit_head = false;
  bool freeze_bn = false;
  bool keep_zeros = false;
  int64_t patience = 0;  // 0: phases run to their end.
  double label_smoothing = 0;
  double clip_grad_norm = 0;  // 0: no clipping.
  int64_t accumulation = 1;
  bool sync_bn = false;
  double weight_average = 0;  // Its decay. 0: none is kept.
  int64_t reestimate_bn_batches = 0;
  bool hand_over_best = true;
};

struct ExportOptions {
  InputType input = InputType::kFloat;
  bool pack_weights = true;
};

// How a run is carried out. A resume may change any of these.
struct RuntimeOptions {
  Precision precision = Precision::kAuto;
  KernelChoice kernels = KernelChoice::kFused;
  int64_t threads = 0;  // 0: the process's share of the cores.
  bool cuda_graph = true;
  bool deterministic = false;
  int64_t log_every_steps = 50;
  double checkpoint_every_s = 600;  // 0: after every step.
  double timeout_s = 600;
  int64_t report_images = 32;  // 0: the run writes no report.
};

inline constexpr int64_t kMaxReportImages = 4096;

struct Recipe {
  ModelOptions model;
  DataOptions data;
  QuantizationOptions quantization;
  std::vector<Phase> phases;
  TrainingOptions training;
  DistillationOptions distillation;
  ExportOptions exported;
  RuntimeOptions runtime;
  int64_t seed = 0;
  std::filesystem::path output;
  // For each key that the user set, such as "data.root": "FILE:LINE" or "--set KEY=VALUE".
  std::map<std::string, std::string> origins;
};

// The name that recipes and logs use, such as "freeze_bn".
std::string_view name_of(PhaseKind kind);

}  // namespace qat
