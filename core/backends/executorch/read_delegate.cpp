#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include <cmath>
#include <cstring>

#include "core/backends/executorch/delegate.h"
#include "core/backends/tflite/builder.h"
#include "delegate_generated.h"

namespace qat::executorch {
namespace {

using tflite::Code;
using tflite::Shape;
using tflite::ValueId;
using xnn::Operation;

template <class Part>
const Part& present(const Part* part) {
  if (part == nullptr) throw std::invalid_argument("a part of its graph is missing");
  return *part;
}

std::span<const uint8_t> part_of(std::span<const uint8_t> bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw std::invalid_argument("its graph is cut short");
  }
  return bytes.subspan(offset, size);
}

Shape widened(const std::vector<uint32_t>& numbers) { return {numbers.begin(), numbers.end()}; }

template <class Options>
Options slid_as(const auto& fields, tflite::Clamp clamp) {
  Options options;
  const bool is_padded = fields.top + fields.right + fields.bottom + fields.left > 0;
  options.padding = is_padded ? tflite::Padding::kSame : tflite::Padding::kValid;
  options.stride_down = static_cast<int>(fields.stride_down);
  options.stride_across = static_cast<int>(fields.stride_across);
  options.clamp = clamp;
  if constexpr (requires { options.dilation_down; }) {
    options.dilation_down = static_cast<int>(fields.dilation_down);
    options.dilation_across = static_cast<int>(fields.dilation_across);
  } else {
    options.height = static_cast<int>(fields.height);
    options.width = static_cast<int>(fields.width);
  }
  return options;
}

class DelegateReader {
 public:
  explicit DelegateReader(std::span<const uint8_t> payload) {
    DelegateHeader header;
    std::memcpy(&header, part_of(payload, 0, sizeof header).data(), sizeof header);
    const std::span<const uint8_t> bytes =
        part_of(payload, header.network_offset, header.network_size);
    flatbuffers::Verifier verifier(bytes.data(), bytes.size());
    if (!xnn::VerifyNetworkBuffer(verifier)) throw std::invalid_argument("its graph is damaged");
    xnn::GetNetwork(bytes.data())->UnPackTo(&network_);
    constants_ = part_of(payload, header.constants_offset, header.constants_size);
  }

  tflite::FileT read() && {
    for (const auto& value : network_.values) declare(present(value->any.AsCoded()));
    for (const auto& step : network_.steps) add_call(*step);
    return std::move(file_).finish({ids_.at(network_.inputs.at(0))},
                                   ids_.at(network_.outputs.at(0)));
  }

 private:
  void declare(const xnn::CodedT& coded) {
    const xnn::ElementsT& elements = present(coded.elements.get());
    const std::string name = std::to_string(elements.id);
    if (const xnn::OneGridT* grid = coded.coding.AsOneGrid()) {
      ids_[elements.id] = file_.activation(
          name, widened(elements.shape),
          Grid{grid->scale, static_cast<float>(grid->zero_point), INT8_MIN, INT8_MAX});
      return;
    }
    const xnn::ChannelScalesT& scales = present(coded.coding.AsChannelScales());
    const xnn::ExtentT& extent = *network_.constants.at(elements.constant);
    const std::span<const uint8_t> bytes = part_of(constants_, extent.offset, extent.size);
    const at::Tensor stored = at::tensor(at::ArrayRef<uint8_t>(bytes.data(), bytes.size()));
    ids_[elements.id] =
        file_.codes(name,
                    stored.view(elements.kind == xnn::Kind::kWeights ? at::kChar : at::kInt)
                        .view(widened(elements.shape)),
                    at::tensor(scales.scales), scales.axis);
  }

  void call(Code code, const std::vector<uint32_t>& inputs, uint32_t output, auto... options) {
    std::vector<ValueId> reads;
    reads.reserve(inputs.size());
    for (const uint32_t input : inputs) reads.push_back(ids_.at(input));
    file_.call(code, std::move(reads), ids_.at(output), options...);
  }

  void add_padding(const xnn::PaddedT& fields) {
    const at::Tensor sides =
        at::stack({at::tensor(widened(fields.before)), at::tensor(widened(fields.after))}, 1);
    file_.call(fields.filler < 0 ? Code::PadV2 : Code::Pad,
               {ids_.at(fields.input), file_.constant("sides", sides.to(at::kInt))},
               ids_.at(fields.output));
  }

  void add_call(const xnn::StepT& step) {
    using namespace tflite;
    const xnn::OperationUnion& any = step.operation;
    Clamp clamp = Clamp::kNone;
    if (step.bounds) clamp = std::isinf(step.bounds->highest) ? Clamp::kRelu : Clamp::kRelu6;
    const auto unary = [&](Code code, auto... options) {
      const auto& own = present(static_cast<const xnn::UnaryT*>(any.value));
      call(code, {own.input}, own.output, options...);
    };
    const auto binary = [&](Code code, auto options) {
      const auto& own = present(static_cast<const xnn::BinaryT*>(any.value));
      call(code, {own.first, own.second}, own.output, options);
    };
    const auto convolution = [&]<class Options>(Code code, Options) {
      const auto& own = present(static_cast<const xnn::ConvolvedT*>(any.value));
      call(code, {own.input, own.weights, own.biases}, own.output, slid_as<Options>(own, clamp));
    };
    const auto concat = [&](size_t count) {
      const auto& own = present(static_cast<const xnn::JoinedT*>(any.value));
      std::vector<uint32_t> parts = {own.first, own.second, own.third, own.fourth};
      parts.resize(count);
      call(Code::Concatenation, parts, own.output,
           ConcatOptionsT{.axis = static_cast<int>(own.axis)});
    };
    if (any.type == Operation::Conv) {
      convolution(Code::Conv2D, ConvOptionsT());
    } else if (any.type == Operation::Depthwise) {
      convolution(Code::DepthwiseConv2D, DepthwiseOptionsT());
    } else if (any.type == Operation::Add) {
      binary(Code::Add, AddOptionsT{.clamp = clamp});
    } else if (any.type == Operation::Multiply) {
      binary(Code::Mul, MulOptionsT{.clamp = clamp});
    } else if (any.type == Operation::Mean) {
      unary(Code::Mean);
    } else if (any.type == Operation::Sigmoid || any.type == Operation::Tanh) {
      unary(any.type == Operation::Tanh ? Code::Tanh : Code::Logistic);
    } else if (any.type == Operation::Gelu) {
      unary(Code::Gelu, GeluOptionsT());
    } else if (any.type >= Operation::Concat2 && any.type <= Operation::Concat4) {
      concat(2 + static_cast<size_t>(any.type) - static_cast<size_t>(Operation::Concat2));
    } else if (const xnn::PooledT* pool = any.AsMaxPool()) {
      call(Code::MaxPool2D, {pool->input}, pool->output, slid_as<PoolOptionsT>(*pool, clamp));
    } else if (const xnn::ReshapedT* reshaped = any.AsReshape()) {
      call(Code::Reshape, {reshaped->input}, reshaped->output);
    } else if (const xnn::SlicedT* part = any.AsSlice()) {
      file_.call(Code::Slice, {ids_.at(part->input), file_.integers("begin", widened(part->begin))},
                 ids_.at(part->output));
    } else {
      add_padding(present(any.AsPad()));
    }
  }

  xnn::NetworkT network_;
  std::span<const uint8_t> constants_;
  tflite::Builder file_;
  std::map<uint32_t, ValueId> ids_;
};

}  // namespace

tflite::FileT read_delegate(const std::vector<uint8_t>& payload) {
  return DelegateReader(payload).read();
}

}  // namespace qat::executorch
