qat_test(engine_test TORCH UNITY SOURCES blocks_test.cpp engine_test.cpp
  PRIVATE qat_deploy qat_models qat_ptq qat_sources)
