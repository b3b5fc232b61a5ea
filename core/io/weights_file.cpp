#include "core/io/weights_file.h"

#include <array>
#include <fstream>
#include <utility>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/io/load_tensor.h"
#include "core/io/model_card.h"
#include "core/io/safetensors.h"
#include "core/io/tensor_files/safetensors_reader.h"
#include "core/io/tensor_files/torch_file.h"
#include "core/io/tensor_files/weight_names.h"
#include "core/io/transformer_weights.h"

namespace qat {
namespace {

constexpr double kTimmEps = 1e-5;
constexpr double kTorchvisionMobileNetV3Eps = 1e-3;

struct ForeignFormat {
  size_t offset;
  std::string_view magic;
  std::string_view explanation;
};

// What people give in place of weights.
constexpr auto kForeignFormats = std::to_array<ForeignFormat>({
    {257, "ustar",
     "a tar archive. Unpack it, or if a very early PyTorch wrote it, pass it through torch.load "
     "and "
     "torch.save"},
    {0, "version https://git-lfs", "a Git LFS pointer, not the weights. Run git lfs pull"},
    {0, "<", "a web page, not the weights. Download the file itself"},
    {0, "\x1f\x8b", "compressed with gzip. Unpack it"},
    {0, "\x80", "a plain pickle. Save the weights with torch.save(model.state_dict(), FILE)"},
    {0, "\x08", "probably an ONNX model. Give it as model.onnx"},
});

// Only its start, if that shows it to be of another kind.
std::string read_weights_file(const std::filesystem::path& path) {
  constexpr size_t kMaxBytes = size_t{1} << 34U;
  std::string start(4096, '\0');
  const bool is_longer =
      std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).good();
  const bool is_foreign =
      is_longer && !looks_like_torch_file(start) && !has_safetensors_header(start);
  return is_foreign ? start : read_file(path, kMaxBytes);
}

// By content, since names such as .pth.tar and .bin say nothing.
StoredTensors index_weights(std::string_view bytes, const std::string& source) {
  if (looks_like_torch_file(bytes)) return index_torch_file(bytes, source);
  if (has_safetensors_header(bytes)) return index_safetensors(bytes, source).tensors;
  for (const auto& [offset, magic, explanation] : kForeignFormats) {
    if (offset < bytes.size() && bytes.substr(offset).starts_with(magic)) {
      throw InputError("{}: this is {}", source, explanation);
    }
  }
  throw InputError(
      "{}: this is {}. Copy it again, or write it with torch.save or safetensors.torch.save_file",
      source, bytes.empty() ? "an empty file" : "neither safetensors nor a file from torch.save");
}

// timm's has a 1x1 convolution for the first linear layer, and batch norms with a smaller eps.
// Larger gammas make up for that exactly. What has the wrong shape is left for the model to refuse.
void convert_timm_mobilenet_v3(NamedTensors& weights) {
  constexpr std::string_view kVariance = "running_var";
  for (auto& [name, tensor] : weights) {
    if (name == "classifier.0.weight" && tensor.dim() == 4) tensor = tensor.flatten(1);
    if (!name.ends_with(kVariance)) continue;
    const auto gamma = weights.find(name.substr(0, name.size() - kVariance.size()) + "weight");
    if (gamma == weights.end() || gamma->second.sizes() != tensor.sizes() ||
        !gamma->second.is_floating_point()) {
      continue;
    }
    const at::Tensor variance = tensor.to(at::kDouble).clamp_min(0);
    const at::Tensor growth = variance.add(kTorchvisionMobileNetV3Eps).div(variance.add(kTimmEps));
    gamma->second = gamma->second.to(at::kDouble).mul(growth.sqrt()).to(at::kFloat);
  }
}

// torch.nn.utils.prune saves NAME as NAME_orig and NAME_mask.
void apply_pruning_masks(NamedTensors& tensors) {
  constexpr std::string_view kMask = "_mask";
  for (const auto& [name, mask] : NamedTensors(tensors)) {
    if (!name.ends_with(kMask)) continue;
    const std::string plain = name.substr(0, name.size() - kMask.size());
    const auto unpruned = tensors.find(plain + "_orig");
    if (unpruned == tensors.end() || unpruned->second.sizes() != mask.sizes() ||
        !unpruned->second.is_floating_point())
      continue;
    tensors[plain] = unpruned->second.to(at::kFloat).mul(mask.to(at::kFloat));
    tensors.erase(unpruned);
    tensors.erase(name);
  }
}

}  // namespace

GivenWeights read_weights(const std::filesystem::path& path, const std::string& prefix) {
  if (path.empty()) return {};
  const std::string source = path.string();
  const std::string bytes = read_weights_file(source);
  const StoredTensors stored = index_weights(bytes, source);
  std::vector<std::string> given;
  for (const auto& [name, tensor] : stored) given.push_back(name);
  const WeightNames names = translate_weight_names(given, prefix, source);

  const auto load = [&](const std::map<std::string, std::string>& in_file) {
    NamedTensors tensors;
    for (const auto& [name, own] : in_file) tensors[name] = load_tensor(stored.at(own));
    apply_pruning_masks(tensors);
    return tensors;
  };
  GivenWeights weights = {load(names.in_file), load(names.beside)};
  if (names.timm_mobilenet_v3) convert_timm_mobilenet_v3(weights.tensors);
  convert_transformer_weights(weights, names.transformer);
  return weights;
}

NamedTensors read_own_weights(const std::filesystem::path& path) {
  if (path.empty()) return {};
  const std::string source = path.string();
  const std::string bytes = read_weights_file(source);
  if (has_safetensors_header(bytes)) {
    TensorFile file = parse_safetensors(bytes, source);
    if (is_own_file(file.metadata)) return std::move(file.tensors);
  }
  throw InputError(
      "{}: importing folds some constants into the weights, so an ONNX model takes only a "
      "float.safetensors that qat-train wrote. Load these weights in PyTorch, and export again",
      source);
}

std::optional<FileHeader> read_own_header(const std::filesystem::path& path) {
  if (path.empty()) return std::nullopt;
  const std::string source = path.string();
  const std::string bytes = read_weights_file(source);
  if (looks_like_torch_file(bytes) || !has_safetensors_header(bytes)) return std::nullopt;
  const Metadata metadata = index_safetensors(bytes, source).metadata;
  if (!is_own_file(metadata)) return std::nullopt;
  return parse_metadata(metadata, source);
}

}  // namespace qat
