#pragma once

#include "core/backends/qdq.h"

namespace qat {

// Also writes a table of each layer's grids, for toolchains that have no format of their own here.
class LayerTableBackend : public QdqBackend {
 public:
  [[nodiscard]] std::vector<std::string> side_files() const override {
    return {"calibration.json"};
  }
  [[nodiscard]] std::vector<std::string> write_side_files(const ModelCard& card,
                                                          const LoweredModel& model) const override;
};

}  // namespace qat
