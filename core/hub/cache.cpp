#include "core/hub/cache.h"

#include <fstream>
#include <random>
#include <utility>

#include "core/base/error.h"
#include "core/base/output.h"
#include "core/hub/reference.h"

namespace qat::hub {
namespace {

namespace fs = std::filesystem;

// Other processes, on other hosts too, may be writing the same file.
void leave_note(const fs::path& file, const std::string& text) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  const fs::path draft = fmt::format("{}.{:x}", file.string(), std::random_device()());
  if (std::ofstream(draft) << text << std::flush) fs::rename(draft, file, error);
  fs::remove(draft, error);
}

bool is_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

}  // namespace

Cache::Cache(fs::path root, const std::string& repository)
    : root_(std::move(root)), name_("models--" + repository) {
  name_.replace(name_.find('/'), 1, "--");
}

std::string Cache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  std::string commit;
  std::ifstream(folder() / "refs" / revision) >> commit;
  return is_commit(commit) ? commit : "";
}

std::optional<fs::path> Cache::find(const std::string& commit, const std::string& file) const {
  fs::path path = folder() / "snapshots" / commit / file;
  if (commit.empty() || !is_file(path)) return std::nullopt;
  return path;
}

bool Cache::is_absent(const std::string& commit, const std::string& file) const {
  return !commit.empty() && is_file(folder() / ".no_exist" / commit / file);
}

fs::path Cache::blob_path(const std::string& etag) const { return folder() / "blobs" / etag; }

FileDescriptor Cache::lock(const std::string& etag) const {
  const fs::path path = root_ / ".locks" / name_ / (etag + ".lock");
  make_parents(path);
  make_parents(blob_path(etag));
  // On a file system without locks, each process downloads for itself.
  FileDescriptor file = lock_file(path, [&] {
    print_line("waiting for another process to download into " + folder().string());
  });
  if (!file.valid()) fail(last_system_error());
  return file;
}

void Cache::link(const std::string& commit, const std::string& file,
                 const std::string& etag) const {
  const fs::path path = folder() / "snapshots" / commit / file;
  const fs::path blob = blob_path(etag);
  std::error_code error;
  if (fs::equivalent(path, blob, error)) return;
  make_parents(path);
  fs::remove(path, error);
  fs::create_symlink(blob.lexically_relative(path.parent_path()), path, error);
  // Some file systems have no links.
  if (error && !is_file(path)) fs::rename(blob, path, error);
  if (!is_file(path)) fail(error.message());
}

void Cache::note_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) leave_note(folder() / "refs" / revision, commit);
}

void Cache::note_absent(const std::string& commit, const std::string& file) const {
  if (!is_absent(commit, file)) leave_note(folder() / ".no_exist" / commit / file, "");
}

void Cache::make_parents(const fs::path& file) const {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (error) fail(error.message());
}

void Cache::fail(const std::string& cause) const {
  throw InputError("{}: cannot write to this cache: {}. Set HF_HUB_CACHE to another folder",
                   root_.string(), cause);
}

}  // namespace qat::hub
