#pragma once

#include <memory>
#include <optional>

#include "core/launch/topology.h"
#include "core/run/evaluation/answers.h"
#include "core/run/preparation.h"
#include "core/run/run.h"

namespace qat {

// One rank's part in a run, new or resumed. The constructor and train() are collectives.
class RankRun {
 public:
  struct Outcome {
    Progress progress;
    KnownLogits known_logits;
  };

  // Reads and checks all that the run needs, and throws InputError if it cannot start.
  RankRun(const GivenRecipe& given, const Place& place, const Topology& topology);

  // Takes the run's folder and opens its log. A new run writes nothing before this.
  void open_folder();
  // Frees the model when it ends, since the report needs that memory.
  Outcome train();

  [[nodiscard]] const Preparation& preparation() const { return prepared_; }
  [[nodiscard]] const RunFolder* folder() const { return folder_.get(); }  // Only on rank 0.
  Console& console() { return console_; }

 private:
  void follow_checkpoint(Checkpoint& checkpoint);
  void fit_memory_limit();
  [[nodiscard]] bool is_complete() const;
  Run whole_run();

  Group& group_;
  const Topology& topology_;
  std::unique_ptr<RunFolder> folder_;
  std::optional<Checkpoint> checkpoint_;
  Preparation prepared_;
  RunIdentity identity_;
  Console console_;
  Batching batching_;
  std::unique_ptr<const Model> model_;
  bool was_reopened_ = false;
  // For the log, once it is open.
  std::vector<std::string> changes_;
  std::string memory_warning_;
  std::string weights_line_;
};

}  // namespace qat
