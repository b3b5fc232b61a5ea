qat_library(qat_ops TORCH
  SOURCES dropout.cpp windows.cpp
  PUBLIC qat_state)
