# Not registered with CTest, since they need a GPU or an idle machine: scripts/gpu-check runs them.
qat_executable(gpu-test TORCH SOURCES gpu_test.cpp
  PRIVATE qat_models qat_onnx_runtime_arithmetic qat_ptq qat_sources qat_selfcheck)
qat_executable(gpu-ranks TORCH SOURCES gpu_ranks.cpp PRIVATE qat_models qat_ptq qat_sources)
qat_executable(gpu-decoding TORCH SOURCES decoding.cpp PRIVATE qat_models qat_ptq qat_sources)
qat_executable(kernel-bench TORCH SOURCES ../bench/kernel_bench.cpp PRIVATE qat_engine qat_selfcheck)
qat_executable(step-bench TORCH SOURCES ../bench/step_bench.cpp PRIVATE qat_models qat_ptq qat_sources)
