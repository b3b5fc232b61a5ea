#include "core/io/tensor_files/torch_file.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "core/io/tensor_files/state_dict.h"
#include "core/io/tensor_files/zip.h"

namespace qat {
namespace {

using enum PickleValue::Kind;

struct Storage {
  std::string_view bytes;
  std::shared_ptr<const std::string> owner;  // Null where the bytes lie in the file.
};
// Finds a storage by its key.
using StorageSource = std::function<Storage(std::string_view)>;

constexpr std::string_view kZipMagic = "PK\3\4";
constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
// Tensors that share or repeat their storage take more memory than the file does.
constexpr size_t kMaxExpansion = 16;
constexpr int kMaxWrappers = 4;
constexpr size_t kMaxKeyLength = 256;

// Classes that weights never have, but other tensors in a checkpoint may.
constexpr auto kOtherStorageTypes = std::to_array<StoredType>(
    {{{}, "ComplexDoubleStorage", 16}, {{}, "ComplexFloatStorage", 8}, {{}, "QInt32Storage", 4}});

[[noreturn]] void fail_on_tensor() { throw InputError("its description of a tensor is damaged"); }

const PickleValue& item(const PickleValue& sequence, size_t index) {
  if (sequence.kind != kSequence || index >= sequence.items.size()) fail_on_tensor();
  return *sequence.items[index];
}

int64_t to_integer(const PickleValue& value) {
  if (value.kind != kInteger || value.integer < 0) fail_on_tensor();
  return value.integer;
}

std::vector<int64_t> to_integers(const PickleValue& sequence) {
  if (sequence.kind != kSequence) fail_on_tensor();
  std::vector<int64_t> integers;
  integers.reserve(sequence.items.size());
  for (const PickleValue* value : sequence.items) integers.push_back(to_integer(*value));
  return integers;
}

// ("storage", class, key, device, size), and in the legacy form a view or None.
struct StorageId {
  std::string_view class_name;
  std::string_view key;
  int64_t view_offset = 0;
};

bool is_storage_id(const PickleValue& value) {
  return value.kind == kPersistentId && item(*value.items[0], 0).text == "storage";
}

StorageId to_storage_id(const PickleValue& value) {
  if (!is_storage_id(value)) fail_on_tensor();
  const PickleValue& fields = *value.items[0];
  if (item(fields, 2).text.size() > kMaxKeyLength) fail_on_tensor();
  const bool is_view = fields.items.size() > 5 && item(fields, 5).kind == kSequence;
  return {item(fields, 1).text, item(fields, 2).text,
          is_view ? to_integer(item(item(fields, 5), 1)) : 0};
}

// (storage, offset, shape, strides, ...), from within any parameter or subclass.
const PickleValue& tensor_arguments(const std::string& name, const PickleValue& tensor) {
  std::string_view builder = tensor_builder(tensor);
  const PickleValue* arguments = tensor.arguments;
  for (int wrappers = 0; wrappers < kMaxWrappers && !builder.empty(); ++wrappers) {
    if (builder.starts_with("_rebuild_tensor")) return *arguments;
    if (builder.starts_with("_rebuild_parameter")) {
      builder = tensor_builder(item(*arguments, 0));
      arguments = item(*arguments, 0).arguments;
    } else if (builder.starts_with("_rebuild_from_type")) {
      builder = item(*arguments, 0).text;
      arguments = &item(*arguments, 2);
    } else {
      throw InputError("'{}' is not a plain float tensor, but made by {}", brief_name(name),
                       brief_name(builder));
    }
  }
  fail_on_tensor();
}

StoredTensor index_tensor(const std::string& name, const PickleValue& tensor,
                          const StorageSource& storage_of) {
  const PickleValue& arguments = tensor_arguments(name, tensor);
  const StorageId id = to_storage_id(item(arguments, 0));
  const auto type = std::ranges::find(kStoredTypes, id.class_name, &StoredType::storage_class);
  if (type == kStoredTypes.end()) {
    throw InputError("'{}' has an unsupported type, in a {}", brief_name(name),
                     brief_name(id.class_name));
  }
  auto [bytes, owner] = storage_of(id.key);
  for (const int64_t offset : {id.view_offset, to_integer(item(arguments, 1))}) {
    bytes.remove_prefix(std::min(offset, std::ssize(bytes) / type->size) * type->size);
  }
  return {name,
          *type,
          bytes,
          to_integers(item(arguments, 2)),
          to_integers(item(arguments, 3)),
          std::move(owner)};
}

StoredTensors index_tensors(const Pickle& pickle, size_t file_size,
                            const StorageSource& storage_of) {
  StoredTensors tensors;
  size_t room = kMaxExpansion * file_size;
  for (const auto& [name, value] : find_state_dict(pickle.root())) {
    StoredTensor tensor = index_tensor(name, *value, storage_of);
    if (tensor.dense_size() > room) {
      throw InputError("its tensors expand to more than {} times its size", kMaxExpansion);
    }
    room -= tensor.dense_size();
    tensors.emplace(name, std::move(tensor));
  }
  return tensors;
}

StoredTensors index_zip(std::string_view bytes) {
  constexpr std::string_view kPickleName = "data.pkl";
  ZipArchive archive(bytes);
  // All entries are in one folder, which is named after the file as it was saved.
  std::string folder;
  for (const auto& [name, entry] : archive.entries()) {
    const size_t start = name.find('/') + 1;
    if (start > 0 && name.substr(start) == kPickleName) folder = name.substr(0, start);
  }
  if (folder.empty()) throw InputError("it is a zip archive, but not one from torch.save");
  if (archive.entries().contains(folder + "constants.pkl")) {
    throw InputError("it is a TorchScript program");
  }
  if (archive.entries().contains(folder + "byteorder") &&
      *archive.read(folder + "byteorder") != "little") {
    throw InputError("a big-endian machine wrote it");
  }
  ByteReader reader(*archive.read(folder + std::string(kPickleName)));
  return index_tensors(Pickle(reader), bytes.size(), [&](std::string_view key) {
    const auto content = archive.read(fmt::format("{}data/{}", folder, key));
    return Storage{*content, content};
  });
}

// The remaining classes, untyped and quantized ones, count in bytes.
int64_t element_size(std::string_view class_name) {
  for (const auto types : {std::span<const StoredType>(kStoredTypes),
                           std::span<const StoredType>(kOtherStorageTypes)}) {
    const auto type = std::ranges::find(types, class_name, &StoredType::storage_class);
    if (type != types.end()) return type->size;
  }
  return 1;
}

// Five pickles, of which the fourth is the object and the fifth lists the storages that follow.
StoredTensors index_legacy(std::string_view bytes) {
  ByteReader reader(bytes);
  for (int skipped = 0; skipped < 3; ++skipped) const Pickle preamble(reader);
  const Pickle pickle(reader);
  const Pickle keys(reader);

  std::map<std::string_view, int64_t> element_sizes;
  for (const PickleValue& value : pickle.values()) {
    if (!is_storage_id(value)) continue;
    const StorageId id = to_storage_id(value);
    element_sizes.emplace(id.key, element_size(id.class_name));
  }
  std::map<std::string_view, std::string_view> storages;
  for (const PickleValue* key : keys.root().items) {
    const auto size = element_sizes.find(key->text);
    if (size == element_sizes.end()) fail_on_tensor();
    const uint64_t count = std::min<uint64_t>(reader.read<uint64_t>(), bytes.size());
    storages[key->text] = reader.take(count * size->second);
  }
  return index_tensors(pickle, bytes.size(), [&](std::string_view key) {
    const auto storage = storages.find(key);
    if (storage == storages.end()) fail_on_tensor();
    return Storage{storage->second};
  });
}

}  // namespace

bool looks_like_torch_file(std::string_view bytes) {
  // From protocol 4 on, a frame's length comes before the magic number.
  constexpr size_t kMagicEnd = 11 + kLegacyMagic.size();
  return bytes.starts_with(kZipMagic) ||
         (bytes.starts_with('\x80') && bytes.substr(0, kMagicEnd).find(kLegacyMagic) != bytes.npos);
}

StoredTensors index_torch_file(std::string_view bytes, const std::string& source) {
  try {
    return bytes.starts_with(kZipMagic) ? index_zip(bytes) : index_legacy(bytes);
  } catch (const InputError& error) {
    throw InputError(
        "{}: cannot take weights from this file: {}. Copy it again, or save the float model with "
        "torch.save(model.state_dict(), FILE)",
        source, error.what());
  }
}

}  // namespace qat
