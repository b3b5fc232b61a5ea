qat_library(qat_run TORCH UNITY
  SOURCES batching.cpp budget.cpp deployed_model.cpp description.cpp distillation.cpp forecast.cpp
          hyperparameters.cpp machine.cpp memory_need.cpp post_training.cpp preparation.cpp
          rank_run.cpp recorder.cpp schedule.cpp step_meter.cpp summary.cpp trainer.cpp
          evaluation/answers.cpp evaluation/classifiers.cpp evaluation/clipping.cpp
          evaluation/foreign_model.cpp evaluation/saved_model.cpp
          evaluation/skipped_images.cpp evaluation/validation.cpp
          inputs/class_weights.cpp inputs/data_set.cpp inputs/given_weights.cpp
          inputs/head_matching.cpp inputs/image_stamps.cpp inputs/inputs.cpp
          inputs/position_fitting.cpp inputs/recipe_model.cpp inputs/teacher_inputs.cpp
          inputs/weights_defaults.cpp inputs/weights_fitting.cpp
          probing/feature_probe.cpp probing/linear_classifier.cpp
          storage/checkpoint.cpp storage/continuation.cpp storage/model_outputs.cpp storage/plan.cpp
          storage/resume.cpp storage/run_folder.cpp
  PUBLIC qat_backends qat_data qat_hub qat_log qat_models qat_ptq qat_recipe qat_selfcheck
         qat_sources
  PRIVATE nlohmann_json::nlohmann_json)
