#include "core/backends/tflite/file.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <stdexcept>

namespace qat::tflite {
namespace {

void require_sound(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

}  // namespace

bool is_tflite(std::string_view bytes) {
  return bytes.size() >= 8 && FileBufferHasIdentifier(bytes.data());
}

std::string pack(const FileT& file) {
  flatbuffers::FlatBufferBuilder builder;
  FinishFileBuffer(builder, File::Pack(builder, &file));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

FileT unpack(std::string_view bytes) {
  require_sound(bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "it is larger than the format allows");
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  require_sound(VerifyFileBuffer(verifier), "it is damaged or cut short");
  FileT file;
  GetFile(bytes.data())->UnPackTo(&file);
  return file;
}

void add_metadata(FileT& file, const Metadata& metadata) {
  for (const auto& [name, text] : metadata) {
    EntryT& entry = *file.metadata.emplace_back(std::make_unique<EntryT>());
    entry.name = name;
    entry.buffer = file.buffers.size();
    file.buffers.emplace_back(std::make_unique<BufferT>())->bytes.assign(text.begin(), text.end());
  }
}

Metadata metadata_of(const FileT& file) {
  Metadata metadata;
  for (const auto& entry : file.metadata) {
    const std::vector<uint8_t>& bytes = file.buffers.at(entry->buffer)->bytes;
    metadata[entry->name].assign(bytes.begin(), bytes.end());
  }
  return metadata;
}

const SubgraphT& graph_of(const FileT& file) { return *file.subgraphs.at(0); }

const ValueT& value_of(const FileT& file, ValueId id) { return *graph_of(file).values.at(id); }

Code code_of(const FileT& file, const CallT& call) { return file.kernels.at(call.kernel)->code; }

at::ScalarType scalar_type_of(Type type) {
  switch (type) {
    case Type::kFloat32:
      return at::kFloat;
    case Type::kInt32:
      return at::kInt;
    case Type::kInt64:
      return at::kLong;
    case Type::kInt16:
      return at::kShort;
    case Type::kInt8:
    case Type::kInt4:
      return at::kChar;
  }
  throw std::invalid_argument("a tensor is of a type that qat-train does not write");
}

std::vector<int64_t> shape_of(const ValueT& value) {
  return {value.shape.begin(), value.shape.end()};
}

std::optional<Grid> grid_of(const ValueT& value) {
  if (!value.grids || value.grids->scales.empty()) return std::nullopt;
  const float half = value.type == Type::kInt16 ? 32768 : 128;
  return Grid{value.grids->scales.front(), static_cast<float>(value.grids->zero_points.at(0)),
              -half, half - 1};
}

bool is_constant(const FileT& file, ValueId id) {
  return !file.buffers.at(value_of(file, id).buffer)->bytes.empty();
}

at::Tensor constant_of(const FileT& file, ValueId id) {
  const ValueT& value = value_of(file, id);
  const std::vector<uint8_t>& bytes = file.buffers.at(value.buffer)->bytes;
  at::Tensor stored = at::empty({std::ssize(bytes)}, at::kChar);
  std::ranges::copy(bytes, static_cast<uint8_t*>(stored.data_ptr()));
  if (value.type == Type::kInt4) {
    stored = at::stack({stored.bitwise_left_shift(4), stored}, 1)
                 .bitwise_right_shift(4)
                 .flatten()
                 .slice(0, 0, c10::multiply_integers(value.shape));
  }
  return stored.view(scalar_type_of(value.type)).view(shape_of(value));
}

std::vector<int64_t> integers_of(const FileT& file, ValueId id) {
  const at::Tensor values = constant_of(file, id).to(at::kLong);
  return {values.const_data_ptr<int64_t>(), values.const_data_ptr<int64_t>() + values.numel()};
}

Window padded_same(Window window, const TensorShape& map) {
  const auto pad = [](Axis& axis, int64_t input) {
    const int64_t last = (input - 1) / axis.stride * axis.stride;
    const int64_t all = std::max<int64_t>(last + (axis.size - 1) * axis.dilation + 1 - input, 0);
    axis.padding_before = all / 2;
    axis.padding_after = all - all / 2;
  };
  pad(window.height, map.height);
  pad(window.width, map.width);
  return window;
}

Window window_of(const FileT& file, const CallT& call) {
  const std::vector<int32_t>& map = value_of(file, call.inputs.at(0)).shape;
  const auto slid = [&](const auto& options, int64_t height, int64_t width) {
    Window window = {{height, options.stride_down}, {width, options.stride_across}};
    if constexpr (requires { options.dilation_down; }) {
      window.height.dilation = options.dilation_down;
      window.width.dilation = options.dilation_across;
    }
    require_valid(window, /*suits_operator=*/true);
    if (options.padding == Padding::kValid) return window;
    return padded_same(window, {map.at(3), map.at(1), map.at(2)});
  };
  if (const PoolOptionsT* pool = call.options.AsPoolOptions()) {
    return slid(*pool, pool->height, pool->width);
  }
  const std::vector<int32_t>& weights = value_of(file, call.inputs.at(1)).shape;
  return code_of(file, call) == Code::Conv2D
             ? slid(options_of<ConvOptionsT>(call), weights.at(1), weights.at(2))
             : slid(options_of<DepthwiseOptionsT>(call), weights.at(1), weights.at(2));
}

Clamp clamp_of(const CallT& call) {
  Clamp clamp = Clamp::kNone;
  const auto take = [&](const auto*... options) {
    ((clamp = options ? options->clamp : clamp), ...);
  };
  const OptionsUnion& any = call.options;
  take(any.AsConvOptions(), any.AsDepthwiseOptions(), any.AsPoolOptions(), any.AsConcatOptions(),
       any.AsAddOptions(), any.AsMulOptions(), any.AsSubOptions(), any.AsLinearOptions());
  return clamp;
}

Activation gelu_of(const CallT& call) {
  return options_of<GeluOptionsT>(call).uses_tanh ? Activation::kGelu : Activation::kErfGelu;
}

Activation activation_of(Clamp clamp) {
  if (clamp == Clamp::kNone) return Activation::kNone;
  return clamp == Clamp::kRelu ? Activation::kRelu : Activation::kRelu6;
}

}  // namespace qat::tflite
