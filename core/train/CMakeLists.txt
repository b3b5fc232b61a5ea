# One step, which needs no files and so builds on a bare GPU host.
qat_library(qat_step TORCH
  SOURCES balanced_rounding.cpp buckets.cpp collective_check.cpp observers.cpp
          oscillation_control.cpp outliers.cpp range_keeper.cpp range_learner.cpp
          step_timing.cpp stepper.cpp
  PUBLIC qat_dist qat_engine)

if(NOT QAT_CORE_ONLY)
  qat_library(qat_train TORCH
    SOURCES answers.cpp batching.cpp checkpoint.cpp classifiers.cpp data_set.cpp deployed_model.cpp
            distillation.cpp head_matching.cpp image_stamps.cpp inputs.cpp loading.cpp machine.cpp
            model_outputs.cpp recipe_model.cpp recorder.cpp resume.cpp run_folder.cpp
            saved_model.cpp schedule.cpp skipped_images.cpp step_meter.cpp summary.cpp trainer.cpp
            validation.cpp weights_defaults.cpp
    PUBLIC qat_data qat_formats qat_models qat_recipe qat_report qat_step
    PRIVATE nlohmann_json::nlohmann_json)
endif()
