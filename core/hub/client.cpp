#include "core/hub/client.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>
#include <utility>

#include "core/base/output.h"
#include "core/base/text.h"
#include "core/hub/http.h"
#include "core/hub/progress.h"
#include "core/hub/url.h"

namespace qat::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kAttempts = 5;
constexpr double kFirstWaitS = 0.5;
constexpr double kLongestWaitS = 301;  // The hub counts requests over five minutes.
constexpr long kTooManyRequests = 429;
constexpr int64_t kMaxFileBytes = 100'000'000'000;

// Below zero if `text` is no count.
int64_t to_count(std::string_view text) { return to_number<int64_t>(text).value_or(-1); }

// Below zero if the server does not say. The hub writes RateLimit: "resolvers";r=0;t=SECONDS.
double asked_wait_s(const Response& response) {
  auto wait_s = static_cast<double>(to_count(response.header("retry-after")));
  if (response.status != kTooManyRequests) return wait_s;
  const std::string limits = response.header("ratelimit");
  for (const std::string_view limit : split(limits, ',')) {
    std::vector<std::string_view> fields = split(limit, ';');
    std::ranges::transform(fields, fields.begin(), [](auto field) { return trim(field); });
    if (std::ranges::count(fields, "r=0") == 0) continue;
    for (const std::string_view field : fields) {
      // It is rounded down.
      const int64_t seconds = field.starts_with("t=") ? to_count(field.substr(2)) : -1;
      if (seconds >= 0) wait_s = std::max(wait_s, static_cast<double>(seconds) + 1);
    }
  }
  return wait_s;
}

[[noreturn]] void fail_for_now(const Response& response) {
  const char* meaning = response.status == kTooManyRequests
                            ? " (too many requests; the limit is higher with HF_TOKEN)"
                            : "";
  throw TransferError(fmt::format("HTTP status {}{}", response.status, meaning),
                      asked_wait_s(response));
}

// The hub will not show the repository, though it may have done so before.
struct Denied : InputError {
  using InputError::InputError;
};

[[noreturn]] void refuse(const Response& response, const Reference& reference, bool has_token) {
  const std::string code = response.header("x-error-code");
  if (code == "RevisionNotFound") {
    throw InputError(
        "hf:{} has no revision '{}'. Give a branch, a tag, a commit or refs/pr/NUMBER, with %2F "
        "for a slash in a name",
        reference.repository, reference.revision);
  }
  if (code == "GatedRepo") {
    throw Denied("hf:{} is gated. Accept its terms on the hub, and set HF_TOKEN",
                 reference.repository);
  }
  throw Denied(
      "hf:{} does not exist, or is not open to you (HTTP status {}). Check the name, and {}",
      reference.repository, response.status,
      has_token ? "that your token has not expired and may read it"
                : "set HF_TOKEN if it is private");
}

// In a redirect, etag and content-length describe the redirect's own body, so only the x-linked
// headers can describe the file.
Blob describe_blob(const Response& response) {
  const auto linked_or = [&](const char* linked, const char* plain) {
    const std::string value = response.header(linked);
    return value.empty() && response.status < 300 ? response.header(plain) : value;
  };
  std::string etag = linked_or("x-linked-etag", "etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return {etag, to_count(linked_or("x-linked-size", "content-length"))};
}

}  // namespace

Client::Client(Settings settings, Reference reference)
    : settings_(std::move(settings)),
      reference_(std::move(reference)),
      cache_(settings_.cache, reference_.repository),
      commit_(is_commit(reference_.revision) ? reference_.revision : "") {}

std::string Client::known_commit() const {
  return commit_.empty() ? cache_.commit_of(reference_.revision) : commit_;
}

std::optional<fs::path> Client::find_first(const std::vector<std::string>& files) const {
  const std::string commit = known_commit();
  for (const std::string& file : files) {
    if (auto path = cache_.find(commit, file)) return path;
  }
  return std::nullopt;
}

std::optional<fs::path> Client::fetch_first(const std::vector<std::string>& files) {
  std::optional<fs::path> cached = find_first(files);
  if (settings_.offline) {
    const std::string commit = cache_.commit_of(reference_.revision);
    const auto is_absent = [&](const std::string& file) { return cache_.is_absent(commit, file); };
    if (cached || std::ranges::all_of(files, is_absent)) return cached;
    throw InputError(
        "{} is not in the cache {}, and the hub is off limits or out of reach. Run once with "
        "--dry-run where it can be reached, without HF_HUB_OFFLINE",
        label_of(files.front()), settings_.cache.string());
  }
  // The files of a commit never change, so the hub need not be asked again.
  if (cached && !commit_.empty()) return cached;
  const auto fall_back = [&](const std::string& file, std::string_view cause) {
    print_line(fmt::format("warning: using the cached {}, since the hub failed: {}", label_of(file),
                           cause));
    settings_.offline = true;
    return find_first(files);
  };
  for (const std::string& file : files) {
    if (cache_.is_absent(commit_, file)) continue;
    // The cached copy will do only if the hub never named a commit. If it did, a download began
    // because the copy is old or damaged.
    const auto may_fall_back = [&] { return cached && commit_.empty(); };
    try {
      if (auto path = fetch_with_retries(file, cached ? 1 : kAttempts)) {
        cache_.note_commit(reference_.revision, commit_);
        return path;
      }
      if (!is_surely_absent(file) && find_first({file})) return fall_back(file, "HTTP status 404");
    } catch (const Denied& error) {
      if (may_fall_back()) return fall_back(file, error.what());
      throw;
    } catch (const TransferError& error) {
      if (may_fall_back()) return fall_back(file, error.what());
      throw RunError(
          "{}: cannot download it from {}: {}. Check the network, any proxy and HF_ENDPOINT, then "
          "run again",
          label_of(file), without_password(settings_.endpoint), error.what());
    }
  }
  return std::nullopt;
}

bool Client::is_surely_absent(const std::string& file) const {
  return absent_.contains(file) || cache_.is_absent(known_commit(), file);
}

std::optional<fs::path> Client::fetch_with_retries(const std::string& file, int attempts) {
  furthest_byte_ = 0;
  for (int failures = 1;; ++failures) {
    const int64_t before = furthest_byte_;
    try {
      return fetch_once(file);
    } catch (const TransferError& error) {
      // A bad connection gets there in the end, so attempts that get further do not count.
      if (furthest_byte_ > before) failures = 0;
      if (failures >= (commit_.empty() ? attempts : kAttempts)) throw;
      const double usual_s = failures == 0 ? 0 : std::ldexp(kFirstWaitS, failures - 1);
      const double wait_s = error.wait_s < 0 ? usual_s : std::min(error.wait_s, kLongestWaitS);
      print_line(fmt::format("warning: {}: {}. Trying again in {} s", label_of(file), error.what(),
                             wait_s));
      std::this_thread::sleep_for(std::chrono::duration<double>(wait_s));
    }
  }
}

std::optional<fs::path> Client::fetch_once(const std::string& file) {
  const std::optional<Blob> blob = look_up(file);
  if (!blob) return std::nullopt;
  const auto is_intact = [&] {
    const std::optional<fs::path> path = cache_.find(commit_, file);
    return path && holds(*path, *blob);
  };
  // The first look needs no lock, and so no right to write.
  if (!is_intact()) {
    const FileDescriptor lock = cache_.lock(blob->etag);
    if (!is_intact()) {
      if (!holds(cache_.blob_path(blob->etag), *blob)) download(file, *blob);
      cache_.link(commit_, file, blob->etag);
    }
  }
  return cache_.find(commit_, file);
}

std::optional<Blob> Client::look_up(const std::string& file) {
  const Response response = head(settings_, url_of(file));
  const long status = response.status;
  if (status == 408 || status == kTooManyRequests || status >= 500) fail_for_now(response);
  const std::string commit = response.header("x-repo-commit");
  if (commit_.empty() && is_commit(commit)) commit_ = commit;
  const std::string code = response.header("x-error-code");
  if (status == 404 && code == "EntryNotFound") {
    absent_.insert(file);
    if (!commit_.empty()) cache_.note_absent(commit_, file);
    return std::nullopt;
  }
  // A mirror or a proxy may say this of a file that exists, and the cache would keep it for good.
  if (status == 404 && code.empty()) return std::nullopt;
  if (status >= 400) refuse(response, reference_, !settings_.token.empty());
  Blob blob = describe_blob(response);
  // The commit and the etag become file names in the cache, so they must be safe as such.
  if (commit_.empty() || !is_plain_name(blob.etag) || blob.size < 0) {
    throw TransferError("its answer lacks the commit, checksum or size that a hub gives", 0);
  }
  if (blob.size > kMaxFileBytes) {
    throw InputError("{} is larger than {} GB. Give a classifier's weights", label_of(file),
                     kMaxFileBytes / 1'000'000'000);
  }
  return blob;
}

void Client::download(const std::string& file, const Blob& blob) {
  const fs::path target = cache_.blob_path(blob.etag);
  const fs::path partial = target.string() + ".incomplete";
  const auto cannot_write = [&] {
    return RunError("{}: cannot write: {}. Free some space, or set HF_HUB_CACHE to another folder",
                    partial.string(), last_system_error());
  };
  const FileDescriptor output(open(partial.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!output.valid()) throw cannot_write();

  if (const int64_t start = size_of(partial); start < blob.size) {
    Progress progress(label_of(file), start, blob.size, settings_.shows_progress);
    // Each piece goes to its own position, so a second writer without a lock does no harm.
    const Receiver receive = [&](int64_t position, std::string_view piece) {
      const int64_t end = position + std::ssize(piece);
      if (end > blob.size) throw TransferError("it is longer than the hub said");
      if (lseek(output.get(), position, SEEK_SET) < 0) throw cannot_write();
      write_all(output, piece, partial);
      furthest_byte_ = std::max(furthest_byte_, end);
      progress.reach(end);
    };
    const Response response = get(settings_, url_of(file), start, receive);
    // The server refuses to go on from `start`, so the next attempt asks for the whole file.
    if (response.status == 416) unlink(partial.c_str());
    if (response.status >= 300) fail_for_now(response);
    if (size_of(partial) < blob.size) throw TransferError("it ended early");
  }
  if (!holds(partial, blob)) {
    unlink(partial.c_str());
    throw TransferError("what arrived does not match its checksum", 0);
  }
  if (fsync(output.get()) != 0 || rename(partial.c_str(), target.c_str()) != 0)
    throw cannot_write();
}

std::string Client::url_of(const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, reference_.repository,
                     commit_.empty() ? escaped(reference_.revision) : commit_, file);
}

std::string Client::label_of(const std::string& file) const {
  return fmt::format("hf:{}/{}", reference_.repository, file);
}

}  // namespace qat::hub
