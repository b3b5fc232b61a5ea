qat_library(qat_sources TORCH UNITY
  SOURCES gpu/crop_decoder.cpp mixing.cpp repeated_batch.cpp uploads.cpp
  PUBLIC qat_geometry qat_step)

if(NVJPEG_INCLUDE_DIR AND NVJPEG_LIBRARY)
  qat_library(qat_nvjpeg SOURCES gpu/edit.cu gpu/nvjpeg.cpp gpu/resize.cu
    PRIVATE qat_cuda_deps torch ${NVJPEG_LIBRARY})
  target_include_directories(qat_nvjpeg SYSTEM PRIVATE ${NVJPEG_INCLUDE_DIR})
  target_compile_options(qat_nvjpeg PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  target_link_libraries(qat_sources PUBLIC qat_nvjpeg)
else()
  target_sources(qat_sources PRIVATE gpu/no_nvjpeg.cpp)
endif()

if(NOT QAT_CORE_ONLY)
  target_sources(qat_sources PRIVATE folder_source.cpp)
  target_link_libraries(qat_sources PUBLIC qat_data)
endif()
