#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/base/files.h"
#include "core/io/safetensors.h"
#include "core/log/metrics_log.h"
#include "core/run/storage/model_outputs.h"

namespace qat {

inline constexpr const char* kRecipeFile = "recipe.yaml";
inline constexpr const char* kCheckpointFile = "checkpoint.safetensors";
inline constexpr const char* kPreviousCheckpointFile = "checkpoint.previous.safetensors";
inline constexpr const char* kMetricsFile = "metrics.jsonl";
inline constexpr const char* kLogFile = "train.log";
inline constexpr const char* kEventFile = "tensorboard/events.out.tfevents.qat-train";
inline constexpr const char* kReportFile = "report.html";
inline constexpr const char* kHeldOutFile = "held_out.txt";
inline constexpr const char* kWidthsFile = "widths.yaml";
inline constexpr const char* kBestFolder = "best";

bool has_checkpoints(const std::filesystem::path& folder);

// An output folder, held against other processes. Of a run's ranks only the first has one.
//
// A folder belongs to the run whose checkpoint it has. While it has none, a note in its lock file
// says who wrote its files, and without that they are someone else's.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path);

  // Where the held folder is now, so that no write lands in another that has taken its name.
  // Every write goes through this. Throws RunError if the folder was removed.
  [[nodiscard]] std::filesystem::path path() const;

  // Empty if there is none. Throws InputError, with the way back, if it is damaged.
  [[nodiscard]] std::string read_checkpoint() const;
  void write_checkpoint(const TensorFile& file) const;
  void write(const OutputFiles& files, const std::filesystem::path& subfolder = {}) const;

  // The recipe of the run whose models are here, if any are.
  [[nodiscard]] std::optional<std::string> recipe_of_earlier_results() const;
  // Removes the models of an attempt that ended before it had trained any. False if it had.
  [[nodiscard]] bool drop_untrained_models(bool began_in_float) const;
  // These take the folder, or throw InputError if it holds what is not theirs to replace. A run
  // may replace the files of an attempt that never got to its first checkpoint.
  void claim_for_new_run() const;
  void claim_for_export(const std::string& run_id, const OutputFiles& files) const;

  // Writes the recipe, and opens the metrics to go on after their first `metrics_bytes`.
  void begin(const std::string& recipe, const Hyperparameters& settings, int64_t metrics_bytes);

  [[nodiscard]] const MetricsLog& metrics() const { return *metrics_; }

 private:
  [[nodiscard]] std::string note() const;
  void leave_note(std::string_view note) const;

  std::filesystem::path path_;
  FileDescriptor lock_;
  std::unique_ptr<MetricsLog> metrics_;
};

}  // namespace qat
