qat_test(run_test TORCH UNITY SOURCES answers_test.cpp memory_need_test.cpp probing_test.cpp run_test.cpp
  verdict_test.cpp PRIVATE qat_run)
