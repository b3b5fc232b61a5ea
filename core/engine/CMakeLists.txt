qat_library(qat_engine TORCH UNITY
  SOURCES device.cpp downloads.cpp host_memory.cpp network.cpp step_profile.cpp
          $<IF:$<BOOL:${QAT_CUDA}>,cuda.cpp,no_cuda.cpp>
  PUBLIC qat_ops)
if(QAT_CUDA)
  target_link_libraries(qat_engine PRIVATE qat_cuda_deps)
endif()
