#include "core/io/tensor_files/safetensors_reader.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "core/base/seal.h"
#include "core/io/tensor_files/byte_reader.h"
#include "core/io/tensor_files/torch_file.h"

namespace qat {
namespace {

using Json = nlohmann::json;
using ByteRange = std::array<int64_t, 2>;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr int kMaxHeaderDepth = 4;
constexpr int kMaxHeaderValues = 2'000'000;

// Applies the limits before any tree is built, and finds the duplicates that a tree would hide.
class HeaderCheck : public Json::json_sax_t {
 public:
  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(int64_t /*value*/) override { return count(); }
  bool number_unsigned(uint64_t /*value*/) override { return count(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return count(); }
  bool string(std::string& /*value*/) override { return count(); }
  bool binary(Json::binary_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& name) override {
    if (keys_.back().insert(name).second) return true;
    throw InputError("its header has '{}' twice", brief_name(name));
  }
  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    throw InputError("its header is damaged");
  }

 private:
  bool count() {
    if (++values_ <= kMaxHeaderValues) return true;
    throw InputError("its header has more than {} values", kMaxHeaderValues);
  }
  bool open() {
    if (keys_.size() == kMaxHeaderDepth) {
      throw InputError("its header is nested more than {} deep", kMaxHeaderDepth);
    }
    keys_.emplace_back();
    return count();
  }
  bool close() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;
  int values_ = 0;
};

// JSON's own conversion would take 1.5 and 1e300 too.
std::vector<int64_t> sizes_in(const Json& list) {
  std::vector<int64_t> sizes;
  for (const Json& item : list.get_ref<const Json::array_t&>()) {
    if (!item.is_number_unsigned() || item.get<uint64_t>() > INT64_MAX) {
      throw InputError("its header is damaged");
    }
    sizes.push_back(item.get<int64_t>());
  }
  return sizes;
}

StoredTensor index_tensor(const std::string& name, const Json& entry, std::string_view data,
                          std::vector<ByteRange>& ranges, ContentDigest* digest) {
  const auto dtype = entry.at("dtype").get<std::string>();
  const auto type = std::ranges::find(kStoredTypes, dtype, &StoredType::safetensors_name);
  if (type == kStoredTypes.end()) {
    throw InputError("'{}' has the unsupported type {}", brief_name(name), brief_name(dtype));
  }
  const std::vector<int64_t> offsets = sizes_in(entry.at("data_offsets"));
  if (offsets.size() != 2 || offsets[0] > offsets[1]) throw InputError("its header is damaged");
  if (offsets[1] > std::ssize(data)) throw InputError("it ends before '{}' does", brief_name(name));
  const std::string_view bytes = data.substr(offsets[0], offsets[1] - offsets[0]);
  StoredTensor tensor(name, *type, bytes, sizes_in(entry.at("shape")));
  if (tensor.dense_size() != bytes.size()) {
    throw InputError("the shape of '{}' does not match its size", brief_name(name));
  }
  if (!bytes.empty()) ranges.push_back({offsets[0], offsets[1]});
  if (digest != nullptr) digest->add(name, dtype, tensor.shape(), bytes);
  return tensor;
}

void require_tiling(std::vector<ByteRange> ranges, int64_t size) {
  std::ranges::sort(ranges);
  ranges.push_back({size, size});
  int64_t covered = 0;
  for (const auto& [begin, end] : ranges) {
    if (begin < covered) throw InputError("its tensors overlap");
    if (begin > covered) throw InputError("it has bytes that belong to no tensor");
    covered = end;
  }
}

// Also with one wrong letter, so that damage there cannot hide the checksum.
bool is_checksum_key(std::string_view key) {
  constexpr std::string_view kKey = kChecksumKey;
  return key.size() == kKey.size() && std::inner_product(key.begin(), key.end(), kKey.begin(), 0,
                                                         std::plus(), std::not_equal_to()) <= 1;
}

struct Indexed {
  StoredSafetensors file;
  bool matches_checksum = true;
};

Indexed index(std::string_view bytes) {
  if (!has_safetensors_header(bytes)) {
    throw InputError("{}", looks_like_torch_file(bytes) ? "torch.save wrote it"
                                                        : "it has no safetensors header");
  }
  ByteReader reader(bytes);
  const auto header_size = reader.read<uint64_t>();
  if (header_size > kMaxHeaderBytes) {
    throw InputError("its header is larger than {} bytes", kMaxHeaderBytes);
  }
  if (header_size > reader.rest().size()) throw InputError("it ends before its header does");
  const std::string_view text = reader.take(header_size);
  HeaderCheck check;
  Json::sax_parse(text, &check);
  const Json header = Json::parse(text);

  StoredSafetensors file;
  if (const Json metadata = header.value(kSafetensorsMetadataKey, Json()); !metadata.is_null())
    metadata.get_to(file.metadata);
  const bool has_checksum = std::ranges::any_of(file.metadata | std::views::keys, is_checksum_key);
  ContentDigest digest;
  std::vector<ByteRange> ranges;
  for (const auto& [name, entry] : header.items()) {
    if (name == kSafetensorsMetadataKey) continue;
    file.tensors.emplace(
        name, index_tensor(name, entry, reader.rest(), ranges, has_checksum ? &digest : nullptr));
  }
  require_tiling(std::move(ranges), std::ssize(reader.rest()));
  if (!has_checksum) return {std::move(file)};
  // JSON would also take other white space as padding, or a zero.
  const bool is_padded = text.substr(0, text.find_last_not_of(' ') + 1).ends_with('}');
  const bool matches = is_padded && file.metadata[kChecksumKey] == digest.with(file.metadata);
  return {std::move(file), matches};
}

}  // namespace

void ContentDigest::add(std::string_view name, std::string_view type,
                        std::span<const int64_t> shape, std::string_view values) {
  digest_.add(name).add(type).add(shape.data(), shape.size_bytes()).add(values);
}

std::string ContentDigest::with(const std::map<std::string, std::string>& metadata) const {
  Digest digest;
  for (const auto& [key, value] : metadata) {
    if (key != kChecksumKey) digest.add(key).add(value);
  }
  return digest.add(of_tensors()).hex();
}

bool has_safetensors_header(std::string_view bytes) {
  // Text and other formats rarely have zeros where the length's upper half is.
  return bytes.size() > sizeof(uint64_t) && bytes[sizeof(uint64_t)] == '{' &&
         ByteReader(bytes).read<uint64_t>() <= UINT32_MAX;
}

StoredSafetensors index_safetensors(std::string_view bytes, const std::string& source) {
  const auto invalid = [&](std::string_view cause) {
    return InputError(
        "{}: not a valid safetensors file: {}. Copy it again, or write it with "
        "safetensors.torch.save_file",
        source, cause);
  };
  Indexed indexed;
  try {
    indexed = index(bytes);
  } catch (const InputError& error) {
    throw invalid(error.what());
  } catch (const Json::exception&) {
    throw invalid("its header is damaged");
  }
  if (indexed.matches_checksum) return std::move(indexed.file);
  throw checksum_mismatch(source, indexed.file.metadata[kKindKey] != kCheckpointKind);
}

}  // namespace qat
