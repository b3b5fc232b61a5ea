qat_library(qat_analysis TORCH
  SOURCES comparison.cpp deviation.cpp layer_probe.cpp remedies.cpp run_report.cpp
  PUBLIC qat_train)
