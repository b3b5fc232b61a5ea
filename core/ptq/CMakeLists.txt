qat_library(qat_ptq TORCH UNITY
  SOURCES balance_rounding.cpp calibrate.cpp clamp_outliers.cpp compensate_rounding.cpp passes.cpp
          smooth_outliers.cpp survey.cpp
  PUBLIC qat_step)
