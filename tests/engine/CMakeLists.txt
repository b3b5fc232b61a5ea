qat_test(engine_test TORCH SOURCES engine_test.cpp PRIVATE qat_deploy qat_ptq qat_sources)
