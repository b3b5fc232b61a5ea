qat_library(qat_deploy TORCH
  SOURCES curve_table.cpp integer_model.cpp simulation.cpp
  PUBLIC qat_ops)
