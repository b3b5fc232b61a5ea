qat_executable(qat-read-weights TORCH SOURCES read_weights.cpp PRIVATE qat_hub qat_io)
qat_executable(qat-probe TORCH SOURCES probe.cpp PRIVATE qat_commands qat_run)
qat_executable(qat-dump-pixels SOURCES dump_pixels.cpp PRIVATE qat_data)
qat_executable(qat-dump-augmented TORCH SOURCES dump_augmented.cpp PRIVATE qat_run)
qat_executable(qat-convert-models TORCH SOURCES convert_models.cpp PRIVATE qat_run)
qat_executable(qat-classify SOURCES ${PROJECT_SOURCE_DIR}/docs/callers/classify.cpp
  PRIVATE nlohmann_json::nlohmann_json onnxruntime opencv_core opencv_imgcodecs)
