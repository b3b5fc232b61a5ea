qat_library(qat_report
  SOURCES append_file.cpp console.cpp metrics.cpp
  PUBLIC qat_base
  PRIVATE nlohmann_json::nlohmann_json)
