qat_library(qat_engine TORCH
  SOURCES check_scene.cpp convolution.cpp curve_table.cpp device.cpp dropout.cpp initialization.cpp
          integer_model.cpp kernel_check.cpp loss.cpp model.cpp network.cpp normalization.cpp
          simulation.cpp step_profile.cpp transfers.cpp workspace.cpp
          $<IF:$<BOOL:${QAT_CUDA}>,cuda.cpp,no_cuda.cpp>
  PUBLIC qat_kernels)
