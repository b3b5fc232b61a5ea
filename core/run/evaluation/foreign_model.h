#pragma once

// Another tool's ONNX classifier, whose preprocessing comes from --set or is assumed.

#include "core/run/evaluation/saved_model.h"

namespace qat {

// `preprocessing` under overrides that may set only that and data.classes.
Recipe with_overrides(const Preprocessing& preprocessing,
                      const std::vector<std::string>& overrides);

SavedModel load_foreign(const std::filesystem::path& path,
                        const std::vector<std::string>& overrides, int threads);

}  // namespace qat
