qat_library(qat_selfcheck TORCH UNITY
  SOURCES check_scene.cpp kernel_check.cpp
  PUBLIC qat_ops)
