#include "core/run/machine.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/engine/cuda.h"
#include "core/engine/device.h"
#include "core/kernels/cpu/cpu_kernels.h"
#include "core/kernels/element_type.h"
#include "core/kernels/reference/reference_kernels.h"
#include "core/launch/activity.h"
#include "core/selfcheck/kernel_check.h"
#include "core/sources/mixing.h"

namespace qat {
namespace {

constexpr int kFirstWithBf16 = 80;

bool true_on_all_ranks(Group& group, bool own) {
  return std::ranges::count(group.all_gather(own ? "true" : ""), "") == 0;
}

bool has_wide_codes(const Placement& placement) {
  const auto is_wide = [](const QuantizerSpec& spec) { return spec.bits > 8; };
  return std::ranges::any_of(placement.quantizers, is_wide, &ActivationQuantizer::spec) ||
         std::ranges::any_of(placement.nodes, [&](const NodePlacement& placed) {
           return placed.weights && is_wide(*placed.weights);
         });
}

// The CPU stores fp32 whatever is asked for, so that one recipe runs on both. GPUs of different
// ages must agree, since only fp16 scales its gradients.
Precision resolve(const Recipe& recipe, const Placement& placement, at::Device device,
                  Group& group) {
  const Precision wanted = recipe.runtime.precision;
  if (device.is_cpu()) return Precision::kFp32;
  const cuda::DeviceFacts facts = cuda::facts_of(device);
  const bool has_bf16 = facts.compute_capability >= kFirstWithBf16;
  const bool all_have_bf16 = true_on_all_ranks(group, has_bf16);
  // Sums of such codes overflow fp16, and bf16 cannot hold them.
  if (has_wide_codes(placement)) {
    if (wanted == Precision::kFp16) {
      throw InputError("runtime.precision: fp16 cannot sum codes of over 8 bits. Use bf16 or fp32");
    }
    if (wanted == Precision::kAuto) return Precision::kFp32;
  }
  if (wanted == Precision::kAuto) return all_have_bf16 ? Precision::kBf16 : Precision::kFp16;
  if (wanted == Precision::kBf16 && !has_bf16) {
    throw InputError("runtime.precision: {} has no bf16. Use fp16 or fp32", facts.name);
  }
  return wanted;
}

bool passes_check(const Machine& machine) {
  report_activity("checking the kernels");
  const std::vector<std::string> mismatches = all_mismatches(
      check_kernels(*machine.kernels, machine.device, machine.type, brief_check_sizes()));
  if (mismatches.empty()) return true;
  // Not through the console: any rank's device may be the faulty one.
  fmt::print(stderr,
             "WARNING: the fused kernels give WRONG RESULTS on {}: {}\n"
             "WARNING: using the reference operators, which are several times slower. Please "
             "report the output of `qat-train doctor`\n",
             machine.device.str(), mismatches.front());
  return false;
}

FolderSourceOptions source_options(const Recipe& recipe, const Machine& machine, const Group& group,
                                   int64_t images_per_rank) {
  return {.loader = {.preprocessing = recipe.data.preprocessing,
                     .augmentation = recipe.data.augmentation,
                     .max_batch_size = images_per_rank,
                     .workers = machine.workers,
                     .bad_images = recipe.data.bad_images,
                     .cache_bytes = machine.cache_mb * 1'000'000,
                     .offered_share = machine.gpu_share},
          .seed = recipe.seed,
          .rank = group.rank(),
          .world_size = group.size(),
          .device = machine.device,
          .jpeg_device = machine.jpeg_device.get()};
}

}  // namespace

Machine set_up_machine(const Recipe& recipe, const Placement& placement, at::Device device,
                       int cores, Group& group) {
  const auto given_or = [](int64_t given, int automatic) {
    return given > 0 ? static_cast<int>(given) : std::max(automatic, 1);
  };
  const Precision precision = resolve(recipe, placement, device, group);
  // A GPU needs one thread to feed it, and all the decoding that it can get.
  Machine machine = {
      .device = device,
      .cores = cores,
      .threads = given_or(recipe.runtime.threads, device.is_cpu() ? cores : 1),
      .workers = given_or(recipe.data.workers, device.is_cpu() ? cores / 2 : cores - 1),
      .cache_mb = recipe.data.cache_mb,
      .tf32 = precision == Precision::kTf32};
  if (precision == Precision::kBf16) machine.type = ElementType::kBFloat16;
  if (precision == Precision::kFp16) machine.type = ElementType::kFloat16;
  prepare_device(device, {machine.threads, machine.tf32, recipe.runtime.deterministic});

  machine.kernels = make_fused_kernels(device);
  const bool fused = recipe.runtime.kernels == KernelChoice::kFused && passes_check(machine);
  machine.fused = true_on_all_ranks(group, fused);
  if (!machine.fused) machine.kernels = make_reference_kernels(device);
  machine.narrow_products = machine.kernels->dense() != nullptr &&
                            recipe.runtime.precision != Precision::kFp32 &&
                            recipe.runtime.precision != Precision::kTf32;

  const DataOptions& data = recipe.data;
  if (device.is_cpu() || data.decoder == DecoderChoice::kCpu) return machine;
  machine.gpu_share = data.decoder == DecoderChoice::kGpu ? 1 : data.gpu_share;
  if (machine.gpu_share == 0) return machine;
  machine.jpeg_device = open_jpeg_device(device);
  if (!machine.jpeg_device) {
    throw InputError("data.decoder: this program was built without nvJPEG. Set it to cpu");
  }
  return machine;
}

Machine machine_for_scoring(at::Device device, int cores, Group* group) {
  SingleProcess alone;
  return set_up_machine({.runtime = {.precision = Precision::kFp32}}, {}, device, cores,
                        group != nullptr ? *group : alone);
}

std::string describe(const Machine& machine) {
  const std::string device =
      machine.device.is_cpu()
          ? fmt::format("CPU ({}), threads: {}", name_of(best_instruction_set()), machine.threads)
          : cuda::facts_of(machine.device).name;
  const char* numbers = machine.tf32 ? "tf32" : name_of(machine.type);
  if (machine.narrow_products) {
    numbers = best_instruction_set() == InstructionSet::kAmx ? "int8 and bf16" : "int16 and fp32";
  }
  return fmt::format("{}, loader threads: {}, {}, {} kernels", device, machine.workers, numbers,
                     machine.fused ? "fused" : "reference");
}

StepOptions step_options(const Recipe& recipe, const Machine& machine) {
  const TrainingOptions& training = recipe.training;
  return {.normalization = normalization_of(recipe.data.preprocessing),
          .quantization = recipe.quantization,
          .type = machine.type,
          .narrow_products = machine.narrow_products,
          .accumulation = training.accumulation,
          .sync_bn = training.sync_bn,
          .loss = {training.label_smoothing, recipe.distillation.share,
                   recipe.distillation.temperature},
          .clip_grad_norm = training.clip_grad_norm,
          .keeps_zeros = training.keep_zeros,
          .cuda_graph = recipe.runtime.cuda_graph && machine.device.is_cuda() && machine.fused,
          .second_moments = std::ranges::any_of(recipe.phases, [](const Phase& phase) {
            return phase.optimizer.kind != OptimizerKind::kSgd;
          })};
}

std::unique_ptr<BatchSource> training_source(const Recipe& recipe, const ImageFolder& images,
                                             const Machine& machine, const Group& group,
                                             int64_t images_per_rank) {
  const Augmentation& augmentation = recipe.data.augmentation;
  return with_mixing(std::make_unique<FolderSource>(
                         images, source_options(recipe, machine, group, images_per_rank)),
                     {.mixup_alpha = augmentation.mixup_alpha,
                      .cutmix_alpha = augmentation.cutmix_alpha,
                      .seed = recipe.seed,
                      .world_size = group.size()});
}

}  // namespace qat
