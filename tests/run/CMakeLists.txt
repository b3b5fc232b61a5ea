qat_test(run_test TORCH SOURCES answers_test.cpp run_test.cpp PRIVATE qat_run)
