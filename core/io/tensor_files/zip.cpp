#include "core/io/tensor_files/zip.h"

#include <zip.h>

#include "core/base/error.h"
#include "core/io/tensor_files/stored_tensor.h"

namespace qat {
namespace {

constexpr int64_t kMaxEntries = 1'000'000;

[[noreturn]] void fail() { throw InputError("its zip directory is damaged"); }

zip_t* open_archive(std::string_view bytes) {
  zip_error_t error = {};
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  if (source == nullptr) throw std::bad_alloc();
  if (zip_t* archive = zip_open_from_source(source, ZIP_RDONLY, &error)) return archive;
  zip_source_free(source);
  // The directory comes last, so a file that was cut has none.
  const int cause = zip_error_code_zip(&error);
  if (cause == ZIP_ER_NOZIP || cause == ZIP_ER_TRUNCATED_ZIP) throw InputError("it ends too early");
  fail();
}

}  // namespace

ZipArchive::ZipArchive(std::string_view bytes)
    : archive_(open_archive(bytes), zip_discard), unread_bytes_(bytes.size()) {
  const int64_t count = zip_get_num_entries(archive_.get(), 0);
  if (count > kMaxEntries) throw InputError("it has more than {} entries", kMaxEntries);
  for (int64_t index = 0; index < count; ++index) {
    const char* name = zip_get_name(archive_.get(), index, ZIP_FL_ENC_RAW);
    if (name == nullptr) fail();
    entries_[name].index = index;
  }
}

std::shared_ptr<const std::string> ZipArchive::read(std::string_view name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw InputError("it lacks '{}'", brief_name(name));
  Entry& entry = found->second;
  if (entry.content) return entry.content;

  zip_stat_t stated = {};
  if (zip_stat_index(archive_.get(), entry.index, 0, &stated) != 0) fail();
  if (stated.comp_method != ZIP_CM_STORE) {
    throw InputError("another program has compressed '{}'", brief_name(name));
  }
  if (stated.size > unread_bytes_) throw InputError("its zip entries overlap, or pass its end");
  unread_bytes_ -= stated.size;

  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen_index(archive_.get(), entry.index, 0), zip_fclose);
  std::string content(stated.size, '\0');
  if (!file || zip_fread(file.get(), content.data(), stated.size) != std::ssize(content)) fail();
  // libzip compares the checksum when a read meets the entry's end. torch.save writes 0 for it if
  // it is told to compute none.
  if (char beyond = 0; stated.crc != 0 && zip_fread(file.get(), &beyond, 1) != 0) {
    throw InputError("'{}' does not match its checksum", brief_name(name));
  }
  entry.content = std::make_shared<const std::string>(std::move(content));
  return entry.content;
}

}  // namespace qat
