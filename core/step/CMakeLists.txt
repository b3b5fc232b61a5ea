qat_library(qat_step TORCH UNITY
  SOURCES buckets.cpp loss.cpp observers.cpp optimizer.cpp oscillation_control.cpp
          quantizer_control.cpp range_keeper.cpp range_learner.cpp range_observers.cpp
          step_timing.cpp stepper.cpp
  PUBLIC qat_dist qat_engine)
