#include "core/backends/tflite/builder.h"

#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/backends/packing.h"

namespace qat::tflite {
namespace {

constexpr uint32_t kFormatVersion = 3;

Type type_of(at::ScalarType scalar) {
  return *std::ranges::find(EnumValuesType(), scalar, scalar_type_of);
}

std::unique_ptr<GridsT> grids_of(std::span<const float> scales, int64_t zero_point, int axis) {
  auto grids = std::make_unique<GridsT>();
  grids->scales.assign(scales.begin(), scales.end());
  grids->zero_points.assign(scales.size(), zero_point);
  grids->axis = axis;
  return grids;
}

bool is_wide(const Grid& grid) { return grid.code_max - grid.code_min > UINT8_MAX; }

float lowest_signed_code(const Grid& grid) { return is_wide(grid) ? INT16_MIN : INT8_MIN; }

std::unique_ptr<GridsT> signed_grid(const Grid& grid) {
  return grids_of({&grid.scale, 1}, std::lround(lowest_signed_code(grid) - grid.lowest_step()), 0);
}

// The first version of each kernel that takes int8, and int16. That of floats is 1.
struct Versions {
  int narrow = 2;
  int wide = 3;
};

Versions versions_of(Code code) {
  if (code == Code::Conv2D) return {3, 4};
  if (code == Code::DepthwiseConv2D) return {3, 5};
  if (code == Code::Mul || code == Code::Slice) return {2, 4};
  if (code == Code::Reshape || code == Code::HardSwish || code == Code::Prelu) return {1, 1};
  return {};
}

}  // namespace

Builder::Builder() {
  file_.version = kFormatVersion;
  file_.description = "qat-train";
  file_.subgraphs.emplace_back(std::make_unique<SubgraphT>())->name = "main";
  file_.buffers.push_back(std::make_unique<BufferT>());
}

ValueT& Builder::declare(const std::string& name, const Shape& shape, Type type) {
  ValueT& value = *file_.subgraphs.front()->values.emplace_back(std::make_unique<ValueT>());
  value.name = name;
  for (int number = 2; !names_.insert(value.name).second; ++number) {
    value.name = fmt::format("{}.{}", name, number);
  }
  value.shape.assign(shape.begin(), shape.end());
  value.type = type;
  return value;
}

ValueId Builder::newest() const { return static_cast<ValueId>(graph_of(file_).values.size()) - 1; }

ValueId Builder::activation(const std::string& name, const Shape& shape,
                            const std::optional<Grid>& grid) {
  if (grid) {
    declare(name, shape, is_wide(*grid) ? Type::kInt16 : Type::kInt8).grids = signed_grid(*grid);
  } else {
    declare(name, shape, Type::kFloat32);
  }
  return newest();
}

ValueId Builder::constant(const std::string& name, const at::Tensor& elements) {
  declare(name, elements.sizes().vec(), type_of(elements.scalar_type())).buffer =
      file_.buffers.size();
  const at::Tensor dense = elements.contiguous();
  const auto* const first = static_cast<const uint8_t*>(dense.const_data_ptr());
  file_.buffers.emplace_back(std::make_unique<BufferT>())->bytes = {first, first + dense.nbytes()};
  return newest();
}

ValueId Builder::codes(const std::string& name, const at::Tensor& elements,
                       const at::Tensor& scales, int axis, bool two_a_byte) {
  constant(name, two_a_byte ? packed_in_pairs(elements) : elements);
  ValueT& value = *file_.subgraphs.front()->values.back();
  value.shape.assign(elements.sizes().begin(), elements.sizes().end());
  if (two_a_byte) value.type = Type::kInt4;
  const at::Tensor dense = scales.contiguous();
  value.grids =
      grids_of({dense.const_data_ptr<float>(), static_cast<size_t>(dense.numel())}, 0, axis);
  return newest();
}

ValueId Builder::lowest_code(const std::string& name, const Grid& grid) {
  constant(name, at::full({1}, lowest_signed_code(grid), is_wide(grid) ? at::kShort : at::kChar));
  file_.subgraphs.front()->values.back()->grids = signed_grid(grid);
  return newest();
}

ValueId Builder::integers(const std::string& name, const Shape& elements) {
  return constant(name, at::tensor(elements).to(at::kInt));
}

int Builder::version_of(Code code, const std::vector<ValueId>& inputs, ValueId output) const {
  const ValueT& input = (*this)[inputs.front()];
  if (code == Code::Conv2D || code == Code::DepthwiseConv2D) {
    const ValueT& weights = (*this)[inputs[1]];
    if (weights.type == Type::kInt4) return 7;
    if (code == Code::Conv2D && weights.shape.at(3) != input.shape.at(3)) return 6;
  }
  if (code == Code::FullyConnected) return 12;
  if (code == Code::Dequantize && input.grids->scales.size() > 1) return 5;
  const Type type = code == Code::Quantize ? (*this)[output].type : input.type;
  if (type == Type::kFloat32) return 1;
  return type == Type::kInt16 ? versions_of(code).wide : versions_of(code).narrow;
}

ValueId Builder::call(Code code, std::vector<ValueId> inputs, ValueId output,
                      OptionsUnion options) {
  auto kernel = std::ranges::find(file_.kernels, code, &KernelT::code);
  if (kernel == file_.kernels.end()) {
    kernel = file_.kernels.insert(kernel, std::make_unique<KernelT>());
    (*kernel)->code = code;
    (*kernel)->code_in_a_byte =
        static_cast<int8_t>(std::min<int>(static_cast<int>(code), INT8_MAX));
  }
  (*kernel)->version = std::max((*kernel)->version, version_of(code, inputs, output));
  CallT& added = *file_.subgraphs.front()->calls.emplace_back(std::make_unique<CallT>());
  added.kernel = kernel - file_.kernels.begin();
  added.inputs = std::move(inputs);
  added.outputs = {output};
  added.options = std::move(options);
  return output;
}

FileT Builder::finish(std::vector<ValueId> inputs, ValueId output) && {
  file_.subgraphs.front()->inputs = std::move(inputs);
  file_.subgraphs.front()->outputs = {output};
  return std::move(file_);
}

}  // namespace qat::tflite
