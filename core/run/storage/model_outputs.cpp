#include "core/run/storage/model_outputs.h"

#include "core/backends/backend.h"
#include "core/io/model_files.h"

namespace qat {

OutputFiles float_outputs(const ModelCard& card, const Model& model, int64_t steps) {
  return {{kFloatFile, to_safetensors(to_float_file(card, model, steps))}};
}

OutputFiles int8_outputs(const ModelCard& card, const IntegerModel& model) {
  OutputFiles files = backend_of(card.target).files_for(card, model);
  files.insert(files.begin(), {kInt8File, to_safetensors(to_int8_file(card, model))});
  return files;
}

std::vector<std::string> model_output_names() {
  std::vector<std::string> names = deployed_file_names();
  names.insert(names.begin(), {kFloatFile, kInt8File});
  return names;
}

}  // namespace qat
