qat_library(qat_recipe UNITY
  SOURCES data_keys.cpp default_training.cpp defaults.cpp document.cpp extension.cpp fine_tuning.cpp
          map_reader.cpp nested_values.cpp overrides.cpp phase_reader.cpp quantization_keys.cpp
          reader.cpp reference.cpp schema.cpp value.cpp writer.cpp
  PUBLIC qat_geometry
  PRIVATE qat_models qat_quant yaml-cpp::yaml-cpp)
