find_package(OpenMP REQUIRED COMPONENTS CXX)

qat_library(qat_cpu_kernels
  SOURCES cpu/cpu_kernels.cpp cpu/dense.cpp cpu/depthwise.cpp cpu/direct.cpp cpu/epilogue.cpp
          cpu/finisher.cpp cpu/max_pool.cpp cpu/ranges.cpp cpu/winograd.cpp
  PRIVATE OpenMP::OpenMP_CXX)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(qat_cpu_kernels PRIVATE cpu/amx/backward.cpp cpu/amx/forward.cpp)
endif()
# GCC vectorizes selections and square roots only if they need not trap or set errno.
target_compile_options(qat_cpu_kernels PRIVATE -O3 -fno-trapping-math -fno-math-errno)
# Vectors are passed only between functions that are inlined, so their ABI does not matter.
target_compile_options(qat_cpu_kernels PRIVATE -Wno-psabi)
# Convolutions need fused multiply-adds. Nothing recomputes their results.
set_source_files_properties(cpu/depthwise.cpp cpu/direct.cpp cpu/winograd.cpp
  PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)

qat_library(qat_kernels TORCH UNITY
  SOURCES reference/activation.cpp reference/epilogue.cpp reference/updates.cpp reference/weights.cpp
  PUBLIC qat_cpu_kernels qat_quant)

if(QAT_CUDA)
  qat_library(qat_cuda_kernels
    SOURCES cuda/cuda_kernels.cu cuda/epilogue.cu cuda/ranges.cu cuda/windows.cu
    PRIVATE qat_cuda_deps)
  target_compile_options(qat_cuda_kernels PRIVATE --expt-relaxed-constexpr -Xcompiler=-Wall,-Wextra)
  if(QAT_WERROR)
    # A kernel that spills registers is right but slow, which only a developer can mend.
    target_compile_options(qat_cuda_kernels PRIVATE -Xptxas=--warn-on-spills -Werror=all-warnings)
  endif()
  target_link_libraries(qat_kernels PUBLIC qat_cuda_kernels)
endif()
