#pragma once

#include <memory>
#include <string>

#include "core/dist/group.h"
#include "core/io/model_card.h"
#include "core/kernels/kernels.h"
#include "core/recipe/recipe.h"
#include "core/sources/folder_source.h"
#include "core/step/options.h"

namespace qat {

// What this process computes with, once the recipe's "auto" settings are resolved.
struct Machine {
  at::Device device = at::kCPU;
  int cores = 1;
  int threads = 1;
  int workers = 1;
  int64_t cache_mb = 0;
  ElementType type = ElementType::kFloat32;
  bool tf32 = false;
  bool narrow_products = false;  // As in StepOptions.
  bool fused = true;
  std::unique_ptr<Kernels> kernels;
  double gpu_share = 0;  // Of the training images, which are offered to this decoder.
  std::unique_ptr<JpegDevice> jpeg_device;
};

// A collective. Prepares `device`, and checks the fused kernels on it briefly. If they are wrong on
// any rank, that one warns, and all take the reference ones, since the two round differently.
Machine set_up_machine(const Recipe& recipe, const Placement& placement, at::Device device,
                       int cores, Group& group);
// In fp32, for one process unless there is a group.
Machine machine_for_scoring(at::Device device, int cores, Group* group = nullptr);

std::string describe(const Machine& machine);

StepOptions step_options(const Recipe& recipe, const Machine& machine);

// One rank's batches, augmented and mixed. `images` and `machine` must outlive it.
std::unique_ptr<BatchSource> training_source(const Recipe& recipe, const ImageFolder& images,
                                             const Machine& machine, const Group& group,
                                             int64_t images_per_rank);

}  // namespace qat
