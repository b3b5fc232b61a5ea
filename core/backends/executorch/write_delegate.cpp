#include <cstring>
#include <set>

#include "core/backends/executorch/delegate.h"
#include "core/graph/activation.h"
#include "delegate_generated.h"

namespace qat::executorch {
namespace {

using tflite::Code;
using tflite::ValueId;
using xnn::Operation;

constexpr uint32_t kKeepsAxes = 0x40;

std::vector<uint32_t> as_unsigned(const at::Tensor& integers) {
  const at::Tensor dense = integers.contiguous();
  return {dense.const_data_ptr<int32_t>(), dense.const_data_ptr<int32_t>() + dense.numel()};
}

// Returns where they begin.
uint32_t append_aligned(std::vector<uint8_t>& bytes, std::span<const uint8_t> more) {
  constexpr size_t kAlignment = 16;
  bytes.resize((bytes.size() + kAlignment - 1) / kAlignment * kAlignment);
  bytes.insert(bytes.end(), more.begin(), more.end());
  return bytes.size() - more.size();
}

class DelegateWriter {
 public:
  explicit DelegateWriter(const tflite::FileT& file) : file_(file), graph_(graph_of(file)) {
    network_.version = "0";
    network_.externals = 2;
    network_.inputs = {static_cast<uint32_t>(graph_.inputs.front())};
    network_.outputs = {static_cast<uint32_t>(graph_.outputs.front())};
    network_.constants.push_back(std::make_unique<xnn::ExtentT>());
    for (const auto& call : graph_.calls) {
      const Code code = code_of(file, *call);
      if (code != Code::Conv2D && code != Code::DepthwiseConv2D) continue;
      of_layers_.insert(call->inputs.begin() + 1, call->inputs.end());
    }
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) declare(id);
    for (const auto& call : graph_.calls) add_step(*call);
  }

  [[nodiscard]] std::vector<uint8_t> payload() const {
    flatbuffers::FlatBufferBuilder builder;
    FinishNetworkBuffer(builder, xnn::Network::Pack(builder, &network_));
    std::vector<uint8_t> bytes(sizeof(DelegateHeader));
    const DelegateHeader header = {
        .network_offset = append_aligned(bytes, {builder.GetBufferPointer(), builder.GetSize()}),
        .network_size = builder.GetSize(),
        .constants_offset = append_aligned(bytes, constants_),
        .constants_size = constants_.size()};
    std::memcpy(bytes.data(), &header, sizeof header);
    return bytes;
  }

 private:
  // Shapes, axes and padding are fields of the steps here, and no values.
  void declare(ValueId id) {
    const tflite::ValueT& value = value_of(file_, id);
    const bool is_layers = of_layers_.contains(id);
    if (is_constant(file_, id) && !is_layers) return;
    xnn::CodedT coded;
    coded.elements = std::make_unique<xnn::ElementsT>();
    xnn::ElementsT& elements = *coded.elements;
    elements.id = id;
    elements.rank = value.shape.size();
    elements.shape.assign(value.shape.begin(), value.shape.end());
    elements.role = id == graph_.inputs.front() ? 1 : id == graph_.outputs.front() ? 2 : 0;
    elements.external = elements.role - 1;
    if (is_layers) {
      const std::vector<uint8_t>& bytes = file_.buffers[value.buffer]->bytes;
      elements.kind = value.type == tflite::Type::kInt8 ? xnn::Kind::kWeights : xnn::Kind::kBiases;
      elements.constant = network_.constants.size();
      network_.constants.push_back(std::make_unique<xnn::ExtentT>(
          xnn::ExtentT{.offset = append_aligned(constants_, bytes), .size = bytes.size()}));
      coded.coding.Set(
          xnn::ChannelScalesT{.scales = value.grids->scales, .axis = value.grids->axis});
    } else {
      const Grid grid = grid_of(value).value_or(Grid());
      elements.kind = xnn::Kind::kCodes;
      coded.coding.Set(
          xnn::OneGridT{.scale = grid.scale, .zero_point = static_cast<int>(grid.zero_point)});
    }
    network_.values.emplace_back(std::make_unique<xnn::ValueT>())->any.Set(std::move(coded));
  }

  template <class Fields>
  Fields& step(Operation operation, const tflite::CallT& call) {
    xnn::StepT& added = *network_.steps.emplace_back(std::make_unique<xnn::StepT>());
    if (const tflite::Clamp clamp = clamp_of(call); clamp != tflite::Clamp::kNone) {
      added.bounds = std::make_unique<xnn::BoundsT>(
          xnn::BoundsT{.highest = clamp_high(tflite::activation_of(clamp))});
    }
    added.operation.type = operation;
    added.operation.value = std::make_unique<Fields>().release();
    Fields& fields = *static_cast<Fields*>(added.operation.value);
    fields.output = call.outputs.front();
    if constexpr (requires { fields.input; }) {
      fields.input = call.inputs[0];
    } else {
      fields.first = call.inputs[0];
      fields.second = call.inputs[1];
    }
    return fields;
  }

  template <class Fields>
  Fields& slid_step(Operation operation, const tflite::CallT& call) {
    auto& fields = step<Fields>(operation, call);
    const Window window = window_of(file_, call);
    const auto numbers = [](const Axis& axis) {
      return std::tuple(axis.size, axis.stride, axis.dilation, axis.padding_before,
                        axis.padding_after);
    };
    std::tie(fields.height, fields.stride_down, fields.dilation_down, fields.top, fields.bottom) =
        numbers(window.height);
    std::tie(fields.width, fields.stride_across, fields.dilation_across, fields.left,
             fields.right) = numbers(window.width);
    return fields;
  }

  void add_convolution(const tflite::CallT& call, bool is_depthwise) {
    auto& fields =
        slid_step<xnn::ConvolvedT>(is_depthwise ? Operation::Depthwise : Operation::Conv, call);
    fields.weights = call.inputs[1];
    fields.biases = call.inputs[2];
    fields.inputs_of_group = is_depthwise ? 1 : shape_at(call.inputs[1]).back();
    fields.groups = shape_at(call.inputs[0]).back() / fields.inputs_of_group;
    fields.outputs_of_group = shape_at(call.outputs[0]).back() / fields.groups;
  }

  void add_padding(const tflite::CallT& call) {
    auto& fields = step<xnn::PaddedT>(Operation::Pad, call);
    const at::Tensor sides = constant_of(file_, call.inputs[1]);
    fields.before = as_unsigned(sides.select(1, 0));
    fields.after = as_unsigned(sides.select(1, 1));
    const Grid grid = grid_of(value_of(file_, call.inputs[0])).value_or(Grid());
    if (call.inputs.size() > 2) fields.filler = grid.lowest_step() * grid.scale;
  }

  void add_concat(const tflite::CallT& call) {
    const size_t count = call.inputs.size();
    auto& fields = step<xnn::JoinedT>(
        std::array{Operation::Concat2, Operation::Concat3, Operation::Concat4}.at(count - 2), call);
    fields.axis = 3;
    if (count > 2) fields.third = call.inputs[2];
    if (count > 3) fields.fourth = call.inputs[3];
  }

  template <class Fields>
  Fields& shaping_step(Operation operation, const tflite::CallT& call) {
    auto& fields = step<Fields>(operation, call);
    fields.shape = shape_at(call.outputs[0]);
    fields.rank = fields.shape.size();
    return fields;
  }

  void add_step(const tflite::CallT& call) {
    switch (const Code code = code_of(file_, call)) {
      case Code::Conv2D:
      case Code::DepthwiseConv2D:
        add_convolution(call, code == Code::DepthwiseConv2D);
        break;
      case Code::MaxPool2D:
        slid_step<xnn::PooledT>(Operation::MaxPool, call);
        break;
      case Code::Add:
      case Code::Mul:
        step<xnn::BinaryT>(code == Code::Add ? Operation::Add : Operation::Multiply, call);
        break;
      case Code::Mean:
        step<xnn::UnaryT>(Operation::Mean, call).flags = kKeepsAxes;
        break;
      case Code::Logistic:
      case Code::Tanh:
        step<xnn::UnaryT>(code == Code::Tanh ? Operation::Tanh : Operation::Sigmoid, call);
        break;
      case Code::Gelu:
        step<xnn::UnaryT>(Operation::Gelu, call);
        break;
      case Code::Pad:
      case Code::PadV2:
        add_padding(call);
        break;
      case Code::Concatenation:
        add_concat(call);
        break;
      case Code::Reshape:
        shaping_step<xnn::ReshapedT>(Operation::Reshape, call);
        break;
      case Code::Slice:
        shaping_step<xnn::SlicedT>(Operation::Slice, call).begin =
            as_unsigned(constant_of(file_, call.inputs[1]));
        break;
      default:
        throw std::logic_error(std::string("XNNPACK has no ") + EnumNameCode(code));
    }
  }

  [[nodiscard]] std::vector<uint32_t> shape_at(ValueId id) const {
    const std::vector<int32_t>& shape = value_of(file_, id).shape;
    return {shape.begin(), shape.end()};
  }

  const tflite::FileT& file_;
  const tflite::SubgraphT& graph_;
  std::set<ValueId> of_layers_;  // Weights and biases.
  xnn::NetworkT network_;
  std::vector<uint8_t> constants_;
};

}  // namespace

std::vector<uint8_t> write_delegate(const tflite::FileT& file) {
  return DelegateWriter(file).payload();
}

}  // namespace qat::executorch
