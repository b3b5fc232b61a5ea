qat_library(qat_state TORCH UNITY
  SOURCES initialization.cpp model.cpp normalization.cpp workspace.cpp
  PUBLIC qat_kernels)
