#include "core/backends/tflite/micro.h"

#include <c10/util/accumulate.h>
#include <fmt/ranges.h>

#include <span>

#include "core/backends/tflite/interpreter.h"

namespace qat::tflite {
namespace {

constexpr size_t kAlignment = 16;
constexpr size_t kNumbersInLine = 24;

constexpr std::string_view kHeader = R"(// Written by qat-train, for LiteRT Micro.
#pragma once

#include <stdint.h>

namespace qat_model {{

// The arena also holds the interpreter's own records: see its arena_used_bytes().
constexpr int kPeakActivationBytes = {activations};

constexpr int kHeight = {height};
constexpr int kWidth = {width};
constexpr int kChannels = {channels};
constexpr int kClasses = {classes};
// logit = (code - kLogitZeroPoint) * kLogitScale
constexpr float kLogitScale = {scale:#.9g}f;
constexpr int kLogitZeroPoint = {zero_point};

// For a tflite::MicroMutableOpResolver<kOperators>.
constexpr int kOperators = {operators};
template <class Resolver>
void add_operators(Resolver& resolver) {{
{additions}}}

// The input's code for each level of each channel.
const {code_type} kPixelCodes[kChannels][256] = {{
{pixel_codes}}};

alignas(16) const unsigned char kModel[{flash}] = {{
{model}}};

}}  // namespace qat_model
)";

std::string without_metadata(FileT& file) {
  // Its buffers are the last.
  file.buffers.resize(file.buffers.size() - std::min(file.metadata.size(), file.buffers.size()));
  file.metadata.clear();
  return pack(file);
}

size_t bytes_of(const ValueT& value) {
  const size_t bytes =
      c10::multiply_integers(value.shape) * at::elementSize(scalar_type_of(value.type));
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

size_t peak_activation_bytes(const FileT& file) {
  const SubgraphT& graph = graph_of(file);
  const std::vector<size_t> last_reads = last_reads_of(file);
  std::vector<ValueId> alive = graph.inputs;
  size_t peak = 0;
  for (size_t position = 0; position < graph.calls.size(); ++position) {
    const CallT& call = *graph.calls[position];
    alive.push_back(call.outputs.at(0));
    size_t bytes = 0;
    for (const ValueId id : alive) bytes += bytes_of(value_of(file, id));
    for (const ValueId id : call.inputs) {
      if (value_of(file, id).type == Type::kInt4) bytes += bytes_of(value_of(file, id));
    }
    peak = std::max(peak, bytes);
    std::erase_if(alive, [&](ValueId id) { return last_reads[id] <= position; });
  }
  return peak;
}

template <class Number>
std::string in_lines(std::span<const Number> numbers) {
  std::string text;
  for (size_t first = 0; first < numbers.size(); first += kNumbersInLine) {
    const auto line = numbers.subspan(first, std::min(kNumbersInLine, numbers.size() - first));
    fmt::format_to(std::back_inserter(text), "{},\n", fmt::join(line, ","));
  }
  return text;
}

}  // namespace

Footprint footprint_of(FileT file) {
  return {without_metadata(file).size(), peak_activation_bytes(file)};
}

std::string micro_header(FileT file, const at::Tensor& pixel_codes) {
  const std::string bytes = without_metadata(file);
  const ValueT& input = value_of(file, graph_of(file).inputs.at(0));
  const ValueT& output = value_of(file, graph_of(file).outputs.at(0));
  const Grid logits = grid_of(output).value_or(Grid());
  std::string additions;
  for (const auto& kernel : file.kernels) {
    additions += fmt::format("  resolver.Add{}();\n", EnumNameCode(kernel->code));
  }
  std::string rows;
  for (const at::Tensor& row : pixel_codes.to(at::kInt).contiguous().unbind()) {
    rows += "{" + in_lines(std::span(row.const_data_ptr<int32_t>(), row.numel())) + "},\n";
  }
  using fmt::arg;
  return fmt::format(kHeader, arg("activations", peak_activation_bytes(file)),
                     arg("height", input.shape.at(1)), arg("width", input.shape.at(2)),
                     arg("channels", input.shape.at(3)), arg("classes", output.shape.at(1)),
                     arg("scale", logits.scale), arg("zero_point", logits.zero_point),
                     arg("operators", file.kernels.size()), arg("additions", additions),
                     arg("code_type", input.type == Type::kInt16 ? "int16_t" : "int8_t"),
                     arg("pixel_codes", rows), arg("flash", bytes.size()),
                     arg("model", in_lines(std::span(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                     bytes.size()))));
}

}  // namespace qat::tflite
