qat_library(qat_ptq TORCH UNITY
  SOURCES balance_rounding.cpp calibrate.cpp clamp_outliers.cpp passes.cpp smooth_norms.cpp
          survey.cpp
  PUBLIC qat_step)
