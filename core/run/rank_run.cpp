#include "core/run/rank_run.h"

#include <algorithm>

#include "core/engine/host_memory.h"
#include "core/io/model_files.h"
#include "core/launch/cgroup.h"
#include "core/run/description.h"
#include "core/run/hyperparameters.h"
#include "core/run/memory_need.h"
#include "core/run/storage/continuation.h"
#include "core/run/trainer.h"

namespace qat {
namespace {

std::unique_ptr<RunFolder> folder_to_resume(const std::filesystem::path& output,
                                            const Group& group) {
  if (group.rank() != 0 || !has_checkpoints(output)) return nullptr;
  return std::make_unique<RunFolder>(output);
}

}  // namespace

RankRun::RankRun(const GivenRecipe& given, const Place& place, const Topology& topology)
    : group_(place.group),
      topology_(topology),
      folder_(folder_to_resume(given.plain.output, group_)),
      checkpoint_(share_checkpoint(group_, folder_.get(), given.plain)),
      prepared_(prepare_run(given, checkpoint_ ? &*checkpoint_ : nullptr, place)),
      identity_(identify_run(prepared_.given, prepared_.inputs,
                             checkpoint_ ? &*checkpoint_ : nullptr, place.cores, group_)),
      console_(group_.rank() == 0, prepared_.recipe.runtime.log_every_steps) {
  identity_.default_training = prepared_.default_training;
  if (checkpoint_) follow_checkpoint(*checkpoint_);
  // A complete run takes no step, so its batch need not fit the ranks.
  batching_ =
      plan_batching(prepared_.recipe, prepared_.inputs.train, is_complete() ? 1 : group_.size(),
                    checkpoint_ ? checkpoint_->progress.images_per_step : 0);
  model_ = std::make_unique<const Model>(make_model(prepared_.inputs.card, place.device));
  if (!checkpoint_) weights_line_ = start_model(*model_, prepared_.recipe, prepared_.inputs);
  if (!is_complete()) fit_memory_limit();
}

void RankRun::follow_checkpoint(Checkpoint& checkpoint) {
  changes_ = changes_since(checkpoint, prepared_.recipe, prepared_.inputs, identity_);
  std::string grown = reopen(checkpoint, prepared_.recipe, folder_.get(), group_);
  was_reopened_ = !grown.empty();
  if (was_reopened_) changes_.push_back(std::move(grown));
}

void RankRun::fit_memory_limit() {
  const std::optional<int64_t> limit = cgroup_memory_limit();
  if (!limit) return;
  const MemoryNeed need =
      estimate_memory(whole_run(), checkpoint_ && checkpoint_->progress.calibrated);
  const int ranks = topology_.local_size;
  memory_warning_ =
      judge_memory(need, ranks, *limit, prepared_.recipe, batching_, checkpoint_.has_value());
  const double spare_mb = (static_cast<double>(*limit) / ranks - need.peak()) / 1e6;
  int64_t& cache_mb = prepared_.machine.cache_mb;
  cache_mb = std::clamp(static_cast<int64_t>(spare_mb), int64_t{0}, cache_mb);
}

bool RankRun::is_complete() const {
  return checkpoint_ && checkpoint_->progress.phase == std::ssize(prepared_.recipe.phases);
}

Run RankRun::whole_run() {
  return {prepared_.recipe, prepared_.inputs, identity_, batching_,    prepared_.machine,
          *model_,          group_,           console_,  folder_.get()};
}

void RankRun::open_folder() {
  if (group_.rank() != 0) return;
  const Recipe& recipe = prepared_.recipe;
  const Inputs& inputs = prepared_.inputs;
  if (!checkpoint_) {
    if (!folder_) folder_ = std::make_unique<RunFolder>(recipe.output);
    claim_folder(*folder_, recipe);
  }
  folder_->begin(to_yaml(recipe), hyperparameters_of(recipe, inputs.card, batching_),
                 checkpoint_ ? checkpoint_->progress.metrics_bytes : 0);
  if (!inputs.held_out.empty()) folder_->write({{kHeldOutFile, list_of(inputs.validation)}});
  console_.open_log(folder_->path() / kLogFile);
}

RankRun::Outcome RankRun::train() {
  for (const std::string& line : changes_) console_.say(line);
  describe_run(prepared_, batching_, console_);
  describe_place(prepared_.recipe, prepared_.machine, topology_, console_);
  if (!memory_warning_.empty()) console_.say(memory_warning_);

  auto trainer = std::make_unique<Trainer>(whole_run());
  if (checkpoint_) {
    trainer->restore(*checkpoint_, was_reopened_);
    const int64_t steps = checkpoint_->progress.steps;
    console_.say(fmt::format("{} after step {}",
                             is_complete() ? "this run was complete" : "resuming", steps));
    checkpoint_.reset();
  } else {
    // Random numbers can differ in their last bit between CPU types, and ranks must not.
    group_.all_reduce(model_->parameters(), Reduction::kMax);
    console_.say(weights_line_);
  }
  while (std::optional<Placement> placement = trainer->train()) {
    trainer.reset();
    ModelCard& card = prepared_.inputs.card;
    card.placement = std::move(*placement);
    model_ = std::make_unique<const Model>(make_model(card, prepared_.machine.device));
    trainer = std::make_unique<Trainer>(whole_run());
    trainer->restore(
        share_checkpoint(group_, folder_.get(), prepared_.recipe).value_or(Checkpoint()),
        /*was_reopened=*/true);
  }
  Outcome outcome = {trainer->progress(), trainer->known_logits()};
  trainer.reset();
  model_.reset();
  give_back_freed_memory();
  return outcome;
}

}  // namespace qat
