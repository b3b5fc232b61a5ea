qat_library(qat_step TORCH
  SOURCES buckets.cpp loss.cpp observers.cpp oscillation_control.cpp range_keeper.cpp
          range_learner.cpp stepper.cpp
  PUBLIC qat_dist qat_engine)
