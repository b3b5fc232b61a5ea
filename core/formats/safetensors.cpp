#include "core/formats/safetensors.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/base/digest.h"
#include "core/base/error.h"

namespace qat {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr size_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr int kMaxHeaderDepth = 4;
constexpr const char* kMetadataKey = "__metadata__";

using NamedType = std::pair<std::string_view, at::ScalarType>;
constexpr auto kTypes = std::to_array<NamedType>({{"F64", at::kDouble},
                                                  {"F32", at::kFloat},
                                                  {"F16", at::kHalf},
                                                  {"BF16", at::kBFloat16},
                                                  {"I64", at::kLong},
                                                  {"I32", at::kInt},
                                                  {"I16", at::kShort},
                                                  {"I8", at::kChar},
                                                  {"U8", at::kByte},
                                                  {"BOOL", at::kBool}});

std::string_view type_name(const at::Tensor& tensor) {
  const auto found = std::ranges::find(kTypes, tensor.scalar_type(), &NamedType::second);
  TORCH_CHECK(found != kTypes.end(), "safetensors cannot hold ", tensor.scalar_type());
  return found->first;
}

at::Tensor parse_tensor(const std::string& name, const Json& entry, std::string_view data) {
  const auto dtype = entry.at("dtype").get<std::string>();
  const auto type = std::ranges::find(kTypes, dtype, &NamedType::first);
  if (type == kTypes.end()) throw InputError("'{}' has the unsupported type {}", name, dtype);
  const auto shape = entry.at("shape").get<std::vector<int64_t>>();
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  if (begin > end || end > data.size()) throw InputError("it ends before '{}' does", name);

  // Zeros are left out of the product, so that they cannot hide an overflow.
  auto size = static_cast<int64_t>(c10::elementSize(type->second));
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(size, std::max<int64_t>(extent, 1), &size)) {
      throw InputError("'{}' has an impossible shape", name);
    }
  }
  if (std::ranges::count(shape, 0) > 0) size = 0;
  if (std::cmp_not_equal(size, end - begin)) {
    throw InputError("the shape of '{}' does not match its size", name);
  }
  at::Tensor tensor = at::empty(shape, type->second);
  if (size > 0) std::memcpy(tensor.data_ptr(), data.data() + begin, end - begin);
  return tensor;
}

TensorFile parse(std::string_view bytes) {
  if (!looks_like_safetensors(bytes)) {
    const bool pickled = bytes.starts_with("PK\3\4") || bytes.starts_with("\x80\x02");
    throw InputError("{}", pickled ? "torch.save wrote it" : "it has no safetensors header");
  }
  uint64_t header_size = 0;
  std::memcpy(&header_size, bytes.data(), kLengthBytes);
  bytes.remove_prefix(kLengthBytes);
  if (header_size > bytes.size()) throw InputError("it ends before its header does");
  const Json header = Json::parse(bytes.substr(0, header_size), [](int depth, auto, const Json&) {
    if (depth > kMaxHeaderDepth) throw InputError("its header is nested too deeply");
    return true;
  });
  const std::string_view data = bytes.substr(header_size);

  TensorFile file;
  size_t claimed = 0;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadataKey) {
      if (!entry.is_null()) file.metadata = entry.get<Metadata>();
      continue;
    }
    claimed += (file.tensors[name] = parse_tensor(name, entry, data)).nbytes();
    if (claimed > data.size()) throw InputError("its tensors overlap");
  }
  if (claimed != data.size()) throw InputError("it has bytes that belong to no tensor");
  return file;
}

}  // namespace

bool looks_like_safetensors(std::string_view bytes) {
  if (bytes.size() <= kLengthBytes || bytes[kLengthBytes] != '{') return false;
  uint64_t header_size = 0;
  std::memcpy(&header_size, bytes.data(), kLengthBytes);
  return header_size <= kMaxHeaderBytes;
}

std::string to_safetensors(const TensorFile& file) {
  // Widest first, so that every tensor is aligned for a reader that maps the file.
  std::vector<std::pair<std::string, at::Tensor>> ordered(file.tensors.begin(), file.tensors.end());
  std::ranges::stable_sort(ordered, std::greater(),
                           [](const auto& named) { return named.second.element_size(); });
  Json header = Json::object();
  if (!file.metadata.empty()) header[kMetadataKey] = file.metadata;
  size_t data_size = 0;
  for (const auto& [name, tensor] : ordered) {
    header[name] = {{"dtype", type_name(tensor)},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {data_size, data_size + tensor.nbytes()}}};
    data_size += tensor.nbytes();
  }
  std::string text = header.dump();
  text.append((kLengthBytes - text.size() % kLengthBytes) % kLengthBytes, ' ');

  std::string bytes(kLengthBytes, '\0');
  const uint64_t header_size = text.size();
  std::memcpy(bytes.data(), &header_size, kLengthBytes);
  bytes.reserve(kLengthBytes + text.size() + data_size);
  bytes += text;
  for (const auto& [name, tensor] : ordered) {
    const at::Tensor dense = tensor.contiguous().cpu();
    bytes.append(static_cast<const char*>(dense.const_data_ptr()), dense.nbytes());
  }
  return bytes;
}

TensorFile parse_safetensors(std::string_view bytes, const std::string& source) {
  const auto invalid = [&](std::string_view cause) {
    return InputError(
        "{}: not a valid safetensors file: {}. Copy it again, or write it with "
        "safetensors.torch.save_file",
        source, cause);
  };
  try {
    return parse(bytes);
  } catch (const InputError& error) {
    throw invalid(error.what());
  } catch (const Json::exception&) {
    throw invalid("its header is damaged");
  }
}

std::string digest_of(const NamedTensors& tensors) {
  Digest digest;
  for (const auto& [name, tensor] : tensors) {
    const at::Tensor dense = tensor.contiguous().cpu();
    digest.add(name)
        .add(type_name(dense))
        .add(dense.sizes().data(), dense.dim() * sizeof(int64_t))
        .add(dense.const_data_ptr(), dense.nbytes());
  }
  return digest.hex();
}

}  // namespace qat
