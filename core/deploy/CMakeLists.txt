qat_library(qat_deploy TORCH UNITY
  SOURCES arithmetic.cpp integer_model.cpp lowered_model.cpp simulation.cpp
  PUBLIC qat_ops)
