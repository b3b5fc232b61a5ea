qat_library(qat_commands TORCH
  SOURCES bench.cpp check_data.cpp doctor.cpp eval.cpp export.cpp launch.cpp train.cpp
  PRIVATE nlohmann_json::nlohmann_json qat_train)
set_source_files_properties(doctor.cpp main.cpp PROPERTIES
  COMPILE_DEFINITIONS QAT_VERSION="${PROJECT_VERSION}")

qat_executable(qat-train SOURCES main.cpp PRIVATE CLI11::CLI11 qat_commands qat_launch qat_recipe)
