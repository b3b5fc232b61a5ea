# Free of libtorch, so that the fuzzers can link it.
qat_library(qat_tensor_files UNITY
  SOURCES pickle.cpp safetensors_reader.cpp state_dict.cpp stored_tensor.cpp torch_file.cpp
          transformer_names.cpp weight_names.cpp zip.cpp
  PUBLIC qat_base
  PRIVATE lib::zip nlohmann_json::nlohmann_json)
