#include "core/run/storage/model_outputs.h"

#include <utility>

#include "core/backends/companions.h"
#include "core/io/model_files.h"
#include "core/backends/onnx_export.h"

namespace qat {

OutputFiles float_outputs(const ModelCard& card, const Model& model, int64_t steps) {
  return {{kFloatFile, to_safetensors(to_float_file(card, model, steps))}};
}

OutputFiles int8_outputs(const ModelCard& card, const IntegerModel& model) {
  OutputFiles files;
  files.push_back({kInt8File, to_safetensors(to_int8_file(card, model))});
  files.push_back({kOnnxFile, to_onnx(card, model).bytes});
  for (auto& [name, bytes] : companion_files(card, model))
    files.push_back({name, std::move(bytes)});
  return files;
}

std::vector<std::string> model_output_names() {
  std::vector<std::string> names = {kFloatFile, kInt8File, kOnnxFile};
  names.insert(names.end(), kCompanionFiles.begin(), kCompanionFiles.end());
  return names;
}

}  // namespace qat
