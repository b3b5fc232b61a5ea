#include "data/index/shards/members.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <memory>

#include "core/base/error.h"
#include "core/base/files.h"
#include "data/index/image_file.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

constexpr int64_t kTarBlock = 512;
// What lies between two images is usually less, so a sample takes one read.
constexpr size_t kReadBytes = 8192;
constexpr int64_t kLongestLabel = 1024;
// Archivers fill the last record with zeros. More than this is a download that never arrived.
constexpr int64_t kMostFillingBytes = 1 << 20;

[[noreturn]] void reject_shard(const fs::path& shard, std::string_view problem) {
  throw InputError("{}: this shard is {}. Download or write it again", shard.string(), problem);
}

// Only its closing zeros tell a whole tar file from one that was cut between two members.
void require_whole(const fs::path& shard, int64_t members_end, int64_t bytes) {
  ImageFile rest(shard);
  rest.shard = shard;
  rest.offset = members_end;
  rest.size = bytes - members_end;
  if (rest.size < kTarBlock) reject_shard(shard, fmt::format("cut, after {} bytes", bytes));
  if (rest.size > kMostFillingBytes || rest.bytes().find_first_not_of('\0') != std::string::npos) {
    reject_shard(
        shard, fmt::format("cut or damaged: its members end at byte {} of {}", members_end, bytes));
  }
}

}  // namespace

std::vector<Member> list_members(const fs::path& shard) {
  const FileDescriptor file(open(shard.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!file.valid() || fstat(file.get(), &status) != 0) {
    throw InputError("{}: cannot read this shard: {}. Fetch it, or name only those that are there",
                     shard.string(), last_system_error());
  }
  if (shard.extension() != ".tar" || !S_ISREG(status.st_mode)) {
    throw InputError(
        "{}: shards are read in place, so they must be plain .tar files. Decompress it",
        shard.string());
  }
  // Reading ahead would fetch the images too.
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_RANDOM);
  const std::unique_ptr<archive, decltype(&archive_read_free)> tar(archive_read_new(),
                                                                   archive_read_free);
  archive_read_support_format_tar(tar.get());
  if (archive_read_open_fd(tar.get(), file.get(), kReadBytes) != ARCHIVE_OK) {
    reject_shard(shard, "cut, compressed, or no tar file");
  }
  std::vector<Member> members;
  int64_t end = 0;
  archive_entry* entry = nullptr;
  // A warning is about a name that is not in the locale's encoding. Its bytes will do.
  for (int result = archive_read_next_header(tar.get(), &entry);
       result == ARCHIVE_OK || result == ARCHIVE_WARN;
       result = archive_read_next_header(tar.get(), &entry)) {
    const char* name = archive_entry_pathname(entry);
    Member member = {.name = name != nullptr ? name : "",
                     .offset = archive_filter_bytes(tar.get(), 0),
                     .size = archive_entry_size(entry),
                     .is_in_place = archive_entry_filetype(entry) == AE_IFREG &&
                                    archive_entry_hardlink(entry) == nullptr &&
                                    archive_entry_sparse_count(entry) == 0};
    if (member.is_in_place && holds_label(member.name) && member.size <= kLongestLabel) {
      member.label.resize(member.size);
      if (archive_read_data(tar.get(), member.label.data(), member.size) != member.size) break;
    }
    if (archive_read_data_skip(tar.get()) != ARCHIVE_OK) break;
    end = archive_filter_bytes(tar.get(), 0);
    if (archive_entry_filetype(entry) != AE_IFDIR) members.push_back(std::move(member));
  }
  require_whole(shard, end, status.st_size);
  return members;
}

}  // namespace qat
