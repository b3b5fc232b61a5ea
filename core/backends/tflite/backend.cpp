#include "core/backends/tflite/backend.h"

#include "core/backends/json_text.h"
#include "core/backends/registry.h"
#include "core/backends/tflite/limits.h"
#include "core/backends/tflite/micro.h"
#include "core/backends/tflite/runner.h"
#include "core/backends/tflite/translation.h"
#include "core/backends/tflite/widening.h"
#include "core/base/seal.h"

namespace qat {
namespace tflite {
namespace {

std::string description_for_apps(const ModelCard& card, const FileT& file) {
  const ValueT& input = value_of(file, graph_of(file).inputs.at(0));
  const Grid logits = grid_of(value_of(file, graph_of(file).outputs.at(0))).value_or(Grid());
  OrderedJson codes;
  for (const at::Tensor& row : pixel_codes(card, file).unbind()) {
    codes.push_back(
        row.is_floating_point()
            ? OrderedJson(std::span(row.const_data_ptr<float>(), row.numel()))
            : OrderedJson(std::span(row.to(at::kInt).const_data_ptr<int32_t>(), row.numel())));
  }
  const OrderedJson own = OrderedJson::parse(to_metadata(FileKind::kInt8, card).at(kModelKey));
  return OrderedJson({{"class_names", own["class_names"]},
                      {"preprocessing", own["preprocessing"]},
                      {"input_shape", input.shape},
                      {"pixel_codes", codes},
                      {"logit_scale", logits.scale},
                      {"logit_zero_point", static_cast<int>(logits.zero_point)}})
             .dump() +
         "\n";
}

class LiteRtBackend final : public OperatorsBackend {
 public:
  using OperatorsBackend::OperatorsBackend;

  [[nodiscard]] const char* model_file() const override { return "int8.tflite"; }

  [[nodiscard]] std::string write(const ModelCard& card, const LoweredModel& model) const override {
    FileT file = translate(model, runtime(), card.packs_weights);
    add_metadata(file, to_deployed_metadata(card));
    return sealed(pack(file));
  }

  [[nodiscard]] std::optional<Metadata> metadata_in(std::string_view bytes,
                                                    const std::string& source) const override {
    if (!is_tflite(bytes)) return std::nullopt;
    return reading(source, [&] { return metadata_of(unpack(bytes)); });
  }

  [[nodiscard]] Libraries libraries() const override {
    return {{"LiteRT", LiteRtSession::has_library() ? "found" : "not found, so it is simulated"}};
  }

  [[nodiscard]] std::unique_ptr<Runner> open(const ModelCard& card, std::string_view bytes,
                                             const std::string& source,
                                             int threads) const override {
    if (!is_tflite(bytes)) return QdqBackend::open(card, bytes, source, threads);
    return reading(source, [&] {
      return std::make_unique<FileRunner>(
          card, unpack(bytes), runtime(),
          runtime() == Runtime::kLiteRt ? LiteRtSession::open(std::string(bytes), source) : nullptr,
          source);
    });
  }
};

}  // namespace

GridConstraints OperatorsBackend::constrain(const Graph& graph, const Target& target) const {
  return constraints_of(graph, target);
}

void OperatorsBackend::require_runnable(const Graph& graph, const Placement& placement) const {
  tflite::require_runnable(graph, placement, runtime_);
}

LoweredModel OperatorsBackend::lower(IntegerModel integers) const {
  LoweredModel model = qat::lower(std::move(integers));
  widen_dead_grids(model);
  clear_ties(model);
  return model;
}

// It runs the very operators that the file gets.
Routine OperatorsBackend::arithmetic(const LoweredModel& model, const LoweredOp& op,
                                     const Processor& processor) const {
  if (!is_on_codes(model, op)) return exact_routine(model, op, processor);
  return Interpreter(translate(model, op, runtime_), runtime_, processor);
}

bool OperatorsBackend::is_exact(const LoweredModel& model) const {
  return std::ranges::all_of(std::span(model.ops).subspan(1),
                             std::bind_front(is_on_codes, std::cref(model)));
}

const Backend& OperatorsBackend::for_floats() const { return qdq_backend(); }

std::vector<std::string> OperatorsBackend::side_files() const {
  std::vector<std::string> names = {QdqBackend::model_file(), "int8.json"};
  if (runtime_ == Runtime::kMicro) names.emplace_back("int8_model.h");
  return names;
}

std::vector<std::string> OperatorsBackend::write_side_files(const ModelCard& card,
                                                            const LoweredModel& model) const {
  const FileT file = translate(model, runtime_, card.packs_weights);
  std::vector<std::string> files = {QdqBackend::write(card, qat::lower(model.integers)),
                                    description_for_apps(card, file)};
  if (runtime_ == Runtime::kMicro) files.push_back(micro_header(file, pixel_codes(card, file)));
  return files;
}

Trace OperatorsBackend::trace(const ModelCard& card, IntegerModel integers,
                              const at::Tensor& pixels) const {
  const FileT file = translate(lower(std::move(integers)), runtime_, card.packs_weights);
  return FileRunner(card, file, runtime_, nullptr, model_file()).trace(pixels);
}

}  // namespace tflite

const Backend& litert_backend() {
  static const tflite::LiteRtBackend backend(tflite::Runtime::kLiteRt);
  return backend;
}

const Backend& litert_micro_backend() {
  static const tflite::LiteRtBackend backend(tflite::Runtime::kMicro);
  return backend;
}

}  // namespace qat
