qat_library(qat_ptq TORCH UNITY
  SOURCES balance_rounding.cpp block_learner.cpp calibrate.cpp channel_groups.cpp choose_widths.cpp
          clamp_outliers.cpp compensate_rounding.cpp equalize.cpp fit_blocks.cpp layer_moments.cpp layer_state.cpp
          passes.cpp sensitivity.cpp smooth_outliers.cpp stream.cpp survey.cpp
  PUBLIC qat_step)
