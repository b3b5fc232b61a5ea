#include "core/io/safetensors.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/base/seal.h"
#include "core/io/load_tensor.h"
#include "core/io/tensor_files/safetensors_reader.h"

namespace qat {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthBytes = 8;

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
static_assert(kTypes.size() == kStoredTypes.size());

std::string_view type_name(const at::Tensor& tensor) {
  const auto found = std::ranges::find(kTypes, tensor.scalar_type(), &NamedType::second);
  TORCH_CHECK(found != kTypes.end(), "safetensors cannot hold ", tensor.scalar_type());
  return found->first;
}

ContentDigest content_digest(const NamedTensors& tensors) {
  ContentDigest digest;
  for (const auto& [name, tensor] : tensors) {
    const at::Tensor dense = tensor.contiguous().cpu();
    digest.add(name, type_name(dense), dense.sizes().vec(),
               {static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()});
  }
  return digest;
}

}  // namespace

bool looks_like_safetensors(std::string_view bytes) { return has_safetensors_header(bytes); }

at::Tensor load_tensor(const StoredTensor& stored) {
  const auto type = std::ranges::find(kTypes, stored.type().safetensors_name, &NamedType::first);
  at::Tensor tensor = at::empty(stored.shape(), type->second);
  stored.copy_to(static_cast<char*>(tensor.data_ptr()));
  return tensor;
}

std::string to_safetensors(const TensorFile& file) {
  size_t data_size = 0;
  for (const auto& [name, tensor] : file.tensors) data_size += tensor.nbytes();
  std::string bytes;
  write_safetensors(file, [&](std::string_view piece) {
    if (bytes.empty()) bytes.reserve(piece.size() + data_size);
    bytes += piece;
  });
  return bytes;
}

void write_safetensors(const TensorFile& file, const ByteSink& sink) {
  // Widest first, so that every tensor is aligned for a reader that maps the file.
  std::vector<std::pair<std::string, at::Tensor>> ordered(file.tensors.begin(), file.tensors.end());
  std::ranges::stable_sort(ordered, std::greater(),
                           [](const auto& named) { return named.second.element_size(); });
  Json header = Json::object();
  if (!file.metadata.empty()) header[kSafetensorsMetadataKey] = file.metadata;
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
  sink(bytes + text);
  for (const auto& [name, tensor] : ordered) {
    const at::Tensor dense = tensor.contiguous().cpu();
    sink({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()});
  }
}

TensorFile parse_safetensors(std::string_view bytes, const std::string& source) {
  StoredSafetensors stored = index_safetensors(bytes, source);
  TensorFile file = {.metadata = std::move(stored.metadata)};
  for (const auto& [name, tensor] : stored.tensors) file.tensors[name] = load_tensor(tensor);
  return file;
}

std::string digest_of(const NamedTensors& tensors) { return content_digest(tensors).of_tensors(); }

TensorFile with_checksum(TensorFile file) {
  file.metadata[kChecksumKey] = content_digest(file.tensors).with(file.metadata);
  return file;
}

}  // namespace qat
