#pragma once

#include "core/backends/qdq.h"
#include "core/backends/tflite/file.h"

namespace qat::tflite {

// For the runtimes whose models we put into LiteRT's operators. They also get the QDQ file.
class OperatorsBackend : public QdqBackend {
 public:
  explicit OperatorsBackend(Runtime runtime) : runtime_(runtime) {}

  [[nodiscard]] GridConstraints constrain(const Graph& graph, const Target& target) const override;
  void require_runnable(const Graph& graph, const Placement& placement) const override;
  [[nodiscard]] LoweredModel lower(IntegerModel integers) const override;
  [[nodiscard]] Routine arithmetic(const LoweredModel& model, const LoweredOp& op,
                                   const Processor& processor) const override;
  [[nodiscard]] bool is_exact(const LoweredModel& model) const override;
  [[nodiscard]] const Backend& for_floats() const override;

  [[nodiscard]] std::vector<std::string> side_files() const override;
  [[nodiscard]] std::vector<std::string> write_side_files(const ModelCard& card,
                                                          const LoweredModel& model) const override;
  [[nodiscard]] Trace trace(const ModelCard& card, IntegerModel integers,
                            const at::Tensor& pixels) const override;

 protected:
  [[nodiscard]] Runtime runtime() const { return runtime_; }

 private:
  Runtime runtime_;
};

}  // namespace qat::tflite
