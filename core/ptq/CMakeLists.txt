qat_library(qat_ptq TORCH
  SOURCES balanced_rounding.cpp outliers.cpp step_timing.cpp
  PUBLIC qat_step)
target_link_libraries(qat_step PUBLIC qat_ptq)
