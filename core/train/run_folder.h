#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/base/files.h"
#include "core/engine/integer_model.h"
#include "core/formats/model_card.h"
#include "core/report/metrics_log.h"

namespace qat {

inline constexpr const char* kRecipeFile = "recipe.yaml";
inline constexpr const char* kCheckpointFile = "checkpoint.safetensors";
inline constexpr const char* kPreviousCheckpointFile = "checkpoint.previous.safetensors";
inline constexpr const char* kFloatFile = "float.safetensors";
inline constexpr const char* kInt8File = "int8.safetensors";
inline constexpr const char* kOnnxFile = "int8.onnx";
inline constexpr const char* kMetricsFile = "metrics.jsonl";
inline constexpr const char* kLogFile = "train.log";
inline constexpr const char* kEventFile = "tensorboard/events.out.tfevents.qat-train";
inline constexpr const char* kReportFile = "report.html";
inline constexpr const char* kBestFolder = "best";

// These create `folder` if they need to.
void write_float_model(const std::filesystem::path& folder, const ModelCard& card,
                       const Model& model, int64_t steps);
void write_int8_models(const std::filesystem::path& folder, const ModelCard& card,
                       const IntegerModel& model);

// A run's output folder, held against other runs. Only rank 0 has one.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // Empty if there is none. Throws InputError, with the way back, if it is damaged.
  [[nodiscard]] std::string read_checkpoint() const;
  void write_checkpoint(std::string_view bytes) const;

  // For a start without a checkpoint: the recipe of the run whose models are here, if any are.
  // Throws InputError if starting would overwrite a file that no run wrote.
  [[nodiscard]] std::optional<std::string> recipe_of_earlier_results() const;

  // Writes the recipe, and opens the metrics to go on after their first `metrics_bytes`.
  void begin(const std::string& recipe, int64_t metrics_bytes);
  [[nodiscard]] const MetricsLog& metrics() const { return *metrics_; }

 private:
  std::filesystem::path path_;
  FileDescriptor lock_;
  std::unique_ptr<MetricsLog> metrics_;
};

}  // namespace qat
