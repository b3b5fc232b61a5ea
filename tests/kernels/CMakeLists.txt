qat_test(cpu_kernels_test TORCH UNITY SOURCES cpu_kernels_test.cpp integer_kernels_test.cpp
  PRIVATE qat_deploy qat_models qat_ptq qat_selfcheck qat_sources)

find_package(OpenMP REQUIRED COMPONENTS CXX)
qat_executable(cpu-limits SOURCES ../bench/cpu_limits.cpp PRIVATE OpenMP::OpenMP_CXX qat_cpu_kernels)
target_compile_options(cpu-limits PRIVATE -O3 -Wno-psabi)
set_source_files_properties(../bench/cpu_limits.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

# A CUDA build already has the real kernels under these names.
if(NOT QAT_CUDA)
  set(sanitizers -fsanitize=address,alignment,bounds -fno-sanitize-recover=all)
  set(cuda_sources cuda_kernels.cu epilogue.cu ranges.cu windows.cu)
  list(TRANSFORM cuda_sources PREPEND ${PROJECT_SOURCE_DIR}/core/kernels/cuda/)
  list(APPEND cuda_sources
    ${PROJECT_SOURCE_DIR}/core/sources/gpu/edit.cu ${PROJECT_SOURCE_DIR}/core/sources/gpu/resize.cu)
  set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
  qat_library(qat_emulated_kernels SOURCES ${cuda_sources} emulator/emulator.cpp PRIVATE torch)
  target_include_directories(qat_emulated_kernels BEFORE PRIVATE emulator)
  target_compile_options(qat_emulated_kernels PRIVATE
    ${sanitizers} -O1 -g1 -fno-strict-aliasing -fcf-protection=none -Wno-unknown-pragmas)
  target_link_options(qat_emulated_kernels INTERFACE ${sanitizers})
  qat_test(emulated_cuda_test TORCH UNITY
    SOURCES emulated_cuda_test.cpp emulated_decoder_test.cpp
    PRIVATE lib::jpeg qat_emulated_kernels qat_ptq qat_sources qat_selfcheck)
  # It takes the longest, so it starts first.
  set_tests_properties(emulated_cuda_test PROPERTIES COST 100)
endif()
