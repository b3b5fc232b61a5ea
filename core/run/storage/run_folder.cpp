#include "core/run/storage/run_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/error.h"
#include "core/run/storage/checkpoint.h"

namespace qat {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRecipeHeading =
    "# Written by qat-train, with every default filled in.\n";
constexpr const char* kLockFile = ".lock";
constexpr std::string_view kStartedNote = "started\n";
constexpr std::array kCheckpointFiles = {kCheckpointFile, kPreviousCheckpointFile};

bool is_same_file(const FileDescriptor& file, const fs::path& path) {
  struct stat held = {};
  struct stat named = {};
  return fstat(file.get(), &held) == 0 && stat(path.c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

// The models and checkpoints that are in `folder`, by their paths from there.
std::vector<fs::path> results_in(const fs::path& folder) {
  std::vector<std::string> names = model_output_names();
  names.insert(names.end(), kCheckpointFiles.begin(), kCheckpointFiles.end());
  std::vector<fs::path> found;
  for (const fs::path subfolder : {"", kBestFolder}) {
    for (const std::string& name : names) {
      if (fs::exists(folder / subfolder / name)) found.push_back(subfolder / name);
    }
  }
  return found;
}

void require_none(const std::vector<fs::path>& foreign, const fs::path& folder) {
  if (foreign.empty()) return;
  throw InputError(
      "{}: holds another run, or files of your own: {} would be overwritten, or taken for this "
      "run's. Move it, or choose another --output",
      folder.string(), foreign.front().string());
}

bool is_checkpoint_of(const std::string& run_id, const fs::path& file) {
  try {
    return read_checkpoint(file).run_id == run_id;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

bool has_checkpoints(const fs::path& folder) {
  std::error_code unreadable;
  return std::ranges::any_of(
      kCheckpointFiles, [&](const char* name) { return fs::exists(folder / name, unreadable); });
}

RunFolder::RunFolder(fs::path path) : path_(std::move(path)) {
  make_folder(path_);
  if (const fs::path real = fs::canonical(path_);
      real.filename() == kBestFolder && has_checkpoints(real.parent_path())) {
    throw InputError("{}: belongs to another run, in {}. Choose another --output", path_.string(),
                     real.parent_path().string());
  }
  lock_ = lock_folder(path_);
}

fs::path RunFolder::path() const {
  if (is_same_file(lock_, path_ / kLockFile)) return path_;
  std::error_code unknown;
  const fs::path moved = fs::read_symlink(fmt::format("/proc/self/fd/{}", lock_.get()), unknown);
  if (moved.filename() == kLockFile && is_same_file(lock_, moved)) return moved.parent_path();
  throw RunError(
      "{}: this folder, or its {}, was removed while in use, so what is there now may be another "
      "run's. Nothing more was written. Run the command again",
      path_.string(), kLockFile);
}

std::string RunFolder::read_checkpoint() const {
  const fs::path file = path() / kCheckpointFile;
  const fs::path previous = path() / kPreviousCheckpointFile;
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

void RunFolder::write_checkpoint(const TensorFile& file) const {
  const fs::path folder = path();
  write_file_in_pieces(folder / kCheckpointFile,
                       std::bind_front(write_safetensors, std::cref(file)),
                       folder / kPreviousCheckpointFile);
  leave_note("");
}

void RunFolder::write(const OutputFiles& files, const fs::path& subfolder) const {
  for (const auto& [name, bytes] : files) {
    const fs::path file = path() / subfolder / name;
    make_folder(file.parent_path());
    write_file_atomically(file, bytes);
  }
}

std::optional<std::string> RunFolder::recipe_of_earlier_results() const {
  const fs::path file = path() / kRecipeFile;
  if (!fs::exists(file) || results_in(path()).empty()) return std::nullopt;
  std::string recipe = read_file(file);
  if (!recipe.starts_with(kRecipeHeading)) return std::nullopt;
  return recipe;
}

bool RunFolder::drop_untrained_models(bool began_in_float) const {
  const fs::path folder = path();
  if (note() != kStartedNote || has_checkpoints(folder) ||
      fs::exists(folder / (began_in_float ? kFloatFile : kInt8File))) {
    return false;
  }
  for (const fs::path& name : results_in(folder)) fs::remove(folder / name);
  return true;
}

void RunFolder::claim_for_new_run() const {
  const fs::path folder = path();
  const bool has_recipe = fs::exists(folder / kRecipeFile);
  const bool wrote_recipe =
      has_recipe && read_file(folder / kRecipeFile).starts_with(kRecipeHeading);
  std::vector<fs::path> foreign;
  if (!wrote_recipe || note() != kStartedNote || has_checkpoints(folder)) {
    foreign = results_in(folder);
    if (fs::exists(folder / kMetricsFile) && !fs::is_empty(folder / kMetricsFile)) {
      foreign.emplace_back(kMetricsFile);
    }
    for (const char* name : {kHeldOutFile, kWidthsFile}) {
      if (fs::exists(folder / name)) foreign.emplace_back(name);
    }
  }
  if (has_recipe && !wrote_recipe) foreign.emplace_back(kRecipeFile);
  if (fs::exists(folder / kReportFile)) foreign.emplace_back(kReportFile);
  require_none(foreign, folder);
  leave_note(kStartedNote);
}

void RunFolder::claim_for_export(const std::string& run_id, const OutputFiles& files) const {
  const fs::path folder = path();
  const auto is_own = [&](const char* name) { return is_checkpoint_of(run_id, folder / name); };
  if (std::ranges::any_of(kCheckpointFiles, is_own)) return;
  const std::string own_note = fmt::format("exported from {}\n", run_id);
  if (note() == own_note && !has_checkpoints(folder)) return;
  std::vector<fs::path> foreign = results_in(folder);
  for (const OutputFile& file : files) {
    std::erase_if(foreign, [&](const fs::path& name) {
      return name == file.name && read_file(folder / name) == file.bytes;
    });
  }
  require_none(foreign, folder);
  leave_note(own_note);
}

void RunFolder::begin(const std::string& recipe, const Hyperparameters& settings,
                      int64_t metrics_bytes) {
  write({{kRecipeFile, std::string(kRecipeHeading) + recipe}});
  const fs::path folder = path();
  make_folder((folder / kEventFile).parent_path());
  metrics_ = std::make_unique<MetricsLog>(folder / kMetricsFile, metrics_bytes, folder / kEventFile,
                                          settings);
}

std::string RunFolder::note() const {
  std::array<char, 64> text = {};
  const ssize_t size = pread(lock_.get(), text.data(), text.size(), 0);
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

void RunFolder::leave_note(std::string_view note) const {
  if (note == this->note()) return;
  if (ftruncate(lock_.get(), 0) != 0 || lseek(lock_.get(), 0, SEEK_SET) != 0) {
    throw RunError("{}: cannot write: {}. Check its permissions", (path_ / kLockFile).string(),
                   last_system_error());
  }
  write_all(lock_, note, path_ / kLockFile);
  fsync(lock_.get());
}

}  // namespace qat
