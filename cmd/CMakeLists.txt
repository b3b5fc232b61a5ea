qat_library(qat_commands TORCH UNITY
  SOURCES bench.cpp check_data.cpp doctor.cpp eval.cpp export.cpp launch.cpp predict.cpp
          report.cpp trace.cpp train.cpp
  PRIVATE nlohmann_json::nlohmann_json qat_report)

qat_executable(qat-train
  SOURCES command_line.cpp completion.cpp demo.cpp main.cpp shared_files.cpp
  PRIVATE CLI11::CLI11 qat_commands qat_demo_data qat_launch qat_recipe)

set_source_files_properties(command_line.cpp doctor.cpp PROPERTIES
  COMPILE_DEFINITIONS QAT_VERSION="${PROJECT_VERSION}")
set_source_files_properties(shared_files.cpp PROPERTIES
  COMPILE_DEFINITIONS QAT_SHARED_FROM_BIN="../${QAT_SHARED_DIR}")

# What is installed beside the program, for the one in the build tree.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/share/configs SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/data/demo ${PROJECT_BINARY_DIR}/share/demo SYMBOLIC)
