#include "core/io/tensor_files/zip.h"

#include <algorithm>
#include <array>

#include "core/io/tensor_files/byte_reader.h"
#include "core/io/tensor_files/stored_tensor.h"

namespace qat {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr size_t kEndBytes = 22;
constexpr size_t kLocatorBytes = 20;
constexpr uint16_t kZip64Field = 1;
constexpr uint64_t kMaxEntries = 1'000'000;

constexpr auto kCrcTable = [] {
  std::array<uint32_t, 256> table = {};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0xedb88320U);
    table[byte] = crc;
  }
  return table;
}();

uint32_t crc32_of(std::string_view bytes) {
  uint32_t crc = UINT32_MAX;
  for (const char byte : bytes) crc = (crc >> 8U) ^ kCrcTable[static_cast<uint8_t>(crc ^ byte)];
  return ~crc;
}

void expect(ByteReader& reader, std::string_view signature) {
  if (reader.take(signature.size()) != signature) throw InputError("its zip directory is damaged");
}

struct Directory {
  uint64_t entries;
  uint64_t offset;
};

Directory find_directory(std::string_view bytes) {
  // Only a comment may follow the end record.
  const size_t earliest = bytes.size() - std::min(bytes.size(), kEndBytes + UINT16_MAX);
  const size_t found = bytes.substr(earliest).rfind(kEnd);
  if (found == std::string_view::npos) throw InputError("it ends too early");
  const size_t end = earliest + found;
  if (end >= kLocatorBytes && bytes.substr(end - kLocatorBytes).starts_with(kEnd64Locator)) {
    ByteReader record(bytes, ByteReader(bytes, end - kLocatorBytes + 8).read<uint64_t>());
    expect(record, kEnd64);
    record.take(28);  // The record's size, versions and disks.
    const auto entries = record.read<uint64_t>();
    record.take(8);  // The directory's size.
    return {entries, record.read<uint64_t>()};
  }
  ByteReader record(bytes, end + 10);
  const auto entries = record.read<uint16_t>();
  record.take(4);  // The directory's size.
  return {entries, record.read<uint32_t>()};
}

// Each of `numbers` that did not fit in 32 bits is in an extra field, in this order.
void widen(std::string_view extra_fields, const std::array<uint64_t*, 3>& numbers) {
  for (ByteReader fields(extra_fields); !fields.rest().empty();) {
    const auto id = fields.read<uint16_t>();
    ByteReader field(fields.take_counted<uint16_t>());
    if (id != kZip64Field) continue;
    for (uint64_t* number : numbers) {
      if (*number == UINT32_MAX) *number = field.read<uint64_t>();
    }
  }
}

}  // namespace

ZipArchive::ZipArchive(std::string_view bytes) : bytes_(bytes) {
  const Directory directory = find_directory(bytes);
  if (directory.entries > kMaxEntries) throw InputError("it has more than {} entries", kMaxEntries);
  ByteReader reader(bytes, directory.offset);
  for (uint64_t number = 0; number < directory.entries; ++number) {
    expect(reader, kDirectoryEntry);
    reader.take(6);  // Versions and flags.
    Entry entry = {.method = reader.read<uint16_t>()};
    reader.take(4);  // The time.
    entry.checksum = reader.read<uint32_t>();
    uint64_t packed_size = reader.read<uint32_t>();
    entry.size = reader.read<uint32_t>();
    const auto name_size = reader.read<uint16_t>();
    const auto extra_size = reader.read<uint16_t>();
    const auto comment_size = reader.read<uint16_t>();
    reader.take(8);  // The disk and attributes.
    entry.header_offset = reader.read<uint32_t>();
    const std::string_view name = reader.take(name_size);
    widen(reader.take(extra_size), {&entry.size, &packed_size, &entry.header_offset});
    reader.take(comment_size);
    entries_[name] = entry;
  }
}

std::string_view ZipArchive::read(std::string_view name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw InputError("it lacks '{}'", brief_name(name));
  Entry& entry = found->second;
  if (entry.method != 0) throw InputError("another program has compressed '{}'", brief_name(name));
  ByteReader reader(bytes_, entry.header_offset);
  expect(reader, kLocalHeader);
  reader.take(22);  // What the directory has too.
  const auto name_size = reader.read<uint16_t>();
  const auto extra_size = reader.read<uint16_t>();
  reader.take(uint64_t{name_size} + extra_size);
  const std::string_view content = reader.take(entry.size);
  // torch.save writes 0 if it is told to compute no checksums.
  if (entry.checksum != 0) {
    checked_bytes_ += content.size();
    if (checked_bytes_ > bytes_.size()) throw InputError("its zip entries overlap");
    if (crc32_of(content) != entry.checksum) {
      throw InputError("'{}' does not match its checksum", brief_name(name));
    }
    entry.checksum = 0;
  }
  return content;
}

}  // namespace qat
