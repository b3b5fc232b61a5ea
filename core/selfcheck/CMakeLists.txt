qat_library(qat_selfcheck TORCH
  SOURCES check_scene.cpp kernel_check.cpp
  PUBLIC qat_ops)
