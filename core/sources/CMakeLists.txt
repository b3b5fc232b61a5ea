qat_library(qat_sources TORCH UNITY SOURCES repeated_batch.cpp uploads.cpp PUBLIC qat_step)

if(NOT QAT_CORE_ONLY)
  target_sources(qat_sources PRIVATE folder_source.cpp)
  target_link_libraries(qat_sources PUBLIC qat_data)
endif()
