#pragma once

#include "core/backends/backend.h"
#include "core/backends/onnx/export.h"

namespace qat {

// For a toolchain that reads plain QDQ ONNX. ONNX Runtime stands in for it, node by node, since the
// integer kernels that would replace the nodes can saturate.
class QdqBackend : public Backend {
 public:
  [[nodiscard]] const char* model_file() const override { return "int8.onnx"; }
  [[nodiscard]] std::string write(const ModelCard& card, const LoweredModel& model) const override;
  [[nodiscard]] std::optional<Metadata> metadata_in(std::string_view bytes,
                                                    const std::string& source) const override;
  [[nodiscard]] Trace trace(const ModelCard& card, IntegerModel integers,
                            const at::Tensor& pixels) const override;
  [[nodiscard]] std::unique_ptr<Runner> open(const ModelCard& card, std::string_view bytes,
                                             const std::string& source, int threads) const override;
  [[nodiscard]] Libraries libraries() const override;
};

inline constexpr const char* kPlainModelFile = "plain.onnx";

}  // namespace qat
