#include "core/train/run_folder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/error.h"
#include "core/formats/companions.h"
#include "core/formats/model_files.h"
#include "core/formats/onnx_export.h"
#include "core/train/checkpoint.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kRecipeHeading =
    "# Written by qat-train, with every default filled in.\n";

}  // namespace

void write_float_model(const fs::path& folder, const ModelCard& card, const Model& model,
                       int64_t steps) {
  make_folder(folder);
  write_file_atomically(folder / kFloatFile, to_safetensors(to_float_file(card, model, steps)));
}

void write_int8_models(const fs::path& folder, const ModelCard& card, const IntegerModel& model) {
  make_folder(folder);
  write_file_atomically(folder / kInt8File, to_safetensors(to_int8_file(card, model)));
  write_file_atomically(folder / kOnnxFile, to_onnx(card, model).bytes);
  for (const auto& [name, bytes] : companion_files(card, model))
    write_file_atomically(folder / name, bytes);
}

RunFolder::RunFolder(fs::path path) : path_(std::move(path)) {
  make_folder(path_);
  lock_ = lock_folder(path_);
}

std::string RunFolder::read_checkpoint() const {
  const fs::path file = path_ / kCheckpointFile;
  const fs::path previous = path_ / kPreviousCheckpointFile;
  const std::string way_back =
      fs::exists(previous) ? fmt::format("To resume from the checkpoint before it, rename {} to {}",
                                         previous.string(), kCheckpointFile)
                           : std::string("To start again, choose another --output");
  if (!fs::exists(file)) {
    if (!fs::exists(previous)) return {};
    throw InputError("{}: missing. {}. To start again, choose another --output", file.string(),
                     way_back);
  }
  std::string bytes = read_file(file);
  try {
    to_checkpoint(parse_safetensors(bytes, file.string()), file.string());
  } catch (const InputError& error) {
    throw InputError("{}. {}", error.what(), way_back);
  }
  return bytes;
}

void RunFolder::write_checkpoint(std::string_view bytes) const {
  write_file_atomically(path_ / kCheckpointFile, bytes, path_ / kPreviousCheckpointFile);
}

std::optional<std::string> RunFolder::recipe_of_earlier_results() const {
  const auto exists = [&](const char* name) { return fs::exists(path_ / name); };
  std::string recipe = exists(kRecipeFile) ? read_file(path_ / kRecipeFile) : "";
  if (!recipe.starts_with(kRecipeHeading)) {
    for (const char* name : {kRecipeFile, kFloatFile, kInt8File, kOnnxFile, kMetricsFile}) {
      if (!exists(name)) continue;
      throw InputError("{}: a run would overwrite this file. Move it, or choose another --output",
                       (path_ / name).string());
    }
  }
  if (std::ranges::none_of(std::array{kFloatFile, kInt8File, kOnnxFile}, exists))
    return std::nullopt;
  return recipe;
}

void RunFolder::begin(const std::string& recipe, int64_t metrics_bytes) {
  write_file_atomically(path_ / kRecipeFile, std::string(kRecipeHeading) + recipe);
  make_folder((path_ / kEventFile).parent_path());
  metrics_ = std::make_unique<MetricsLog>(path_ / kMetricsFile, metrics_bytes, path_ / kEventFile);
}

}  // namespace qat
