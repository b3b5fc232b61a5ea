#include "core/backends/tflite/backend.h"

#include <c10/util/accumulate.h>

#include <numeric>

#include "core/backends/executorch/delegate.h"
#include "core/backends/registry.h"
#include "core/backends/tflite/runner.h"
#include "core/backends/tflite/translation.h"
#include "core/base/seal.h"
#include "program_generated.h"

namespace qat {
namespace {

bool is_program(std::string_view bytes) {
  return bytes.size() >= 8 && pte::ProgramBufferHasIdentifier(bytes.data());
}

pte::ProgramT unpack_program(std::string_view bytes) {
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (!pte::VerifyProgramBuffer(verifier))
    throw std::invalid_argument("it is damaged or cut short");
  pte::ProgramT program;
  pte::GetProgram(bytes.data())->UnPackTo(&program);
  return program;
}

template <class Table>
Table& append(std::vector<std::unique_ptr<Table>>& tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

pte::MethodT& add_method(pte::ProgramT& program, const std::string& name) {
  pte::MethodT& method = append(program.methods);
  method.name = name;
  method.memory_sizes = {0};
  append(method.chains);
  return method;
}

// One call of the delegate, so that the app needs none of ExecuTorch's own kernels.
void add_forward(pte::ProgramT& program, const tflite::FileT& file) {
  constexpr int64_t kSpareBytes = 128;  // XNNPACK reads a little past its input.
  pte::MethodT& method = add_method(program, "forward");
  for (const tflite::ValueId id : {graph_of(file).inputs.front(), graph_of(file).outputs.front()}) {
    pte::TensorSlotT slot;
    slot.scalar_type = static_cast<int8_t>(at::kChar);
    slot.sizes = value_of(file, id).shape;
    slot.place = std::make_unique<pte::PlaceT>();
    slot.axis_order.resize(slot.sizes.size());
    std::iota(slot.axis_order.begin(), slot.axis_order.end(), 0);
    slot.place->memory = method.memory_sizes.size();
    method.memory_sizes.push_back(c10::multiply_integers(slot.sizes) + kSpareBytes);
    append(method.slots).content.Set(std::move(slot));
  }
  pte::ChainT& chain = *method.chains.front();
  method.inputs = chain.inputs = {0};
  method.outputs = chain.outputs = {1};
  append(chain.instructions).action.Set(pte::DelegateCallT{.slots = {0, 1}});
  pte::DelegateT& delegate = append(method.delegates);
  delegate.backend = "XnnpackBackend";
  delegate.reference = std::make_unique<pte::ReferenceT>();
  append(program.payloads).bytes = executorch::write_delegate(file);
}

class ExecuTorchBackend final : public tflite::OperatorsBackend {
 public:
  ExecuTorchBackend() : OperatorsBackend(tflite::Runtime::kExecuTorch) {}

  [[nodiscard]] const char* model_file() const override { return "int8.pte"; }

  // As is usual in ExecuTorch, each entry of the metadata is a method that returns it.
  [[nodiscard]] std::string write(const ModelCard& card, const LoweredModel& model) const override {
    pte::ProgramT program;
    program.constants = std::make_unique<pte::OffsetsT>();
    program.constants->offsets = {0};
    append(program.segments);
    add_forward(program, translate(model, runtime()));
    for (const auto& [name, text] : to_deployed_metadata(card)) {
      pte::MethodT& method = add_method(program, name);
      append(method.slots).content.Set(pte::TextSlotT{.text = text});
      method.outputs = {0};
    }
    flatbuffers::FlatBufferBuilder builder;
    FinishProgramBuffer(builder, pte::Program::Pack(builder, &program));
    return sealed({reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()});
  }

  [[nodiscard]] std::optional<Metadata> metadata_in(std::string_view bytes,
                                                    const std::string& source) const override {
    if (!is_program(bytes)) return std::nullopt;
    const pte::ProgramT program = tflite::reading(source, [&] { return unpack_program(bytes); });
    Metadata metadata;
    for (const auto& method : program.methods) {
      if (method->slots.size() != 1) continue;
      if (const auto* slot = method->slots.front()->content.AsTextSlot())
        metadata[method->name] = slot->text;
    }
    return metadata;
  }

  [[nodiscard]] std::unique_ptr<Runner> open(const ModelCard& card, std::string_view bytes,
                                             const std::string& source,
                                             int threads) const override {
    if (!is_program(bytes)) return QdqBackend::open(card, bytes, source, threads);
    return tflite::reading(source, [&] {
      return std::make_unique<tflite::FileRunner>(
          card, executorch::read_delegate(unpack_program(bytes).payloads.at(0)->bytes), runtime(),
          nullptr, source);
    });
  }
};

}  // namespace

const Backend& executorch_backend() {
  static const ExecuTorchBackend backend;
  return backend;
}

}  // namespace qat
