qat_library(qat_recipe
  SOURCES data_keys.cpp
          document.cpp map_reader.cpp nested_values.cpp overrides.cpp quantization_keys.cpp phase_reader.cpp reader.cpp reference.cpp
          schema.cpp text.cpp value.cpp writer.cpp
          defaults.cpp extension.cpp paths.cpp
  PUBLIC qat_base
  PRIVATE qat_models qat_quant yaml-cpp::yaml-cpp)
