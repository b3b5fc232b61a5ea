qat_test(formats_test TORCH SOURCES formats_test.cpp PRIVATE qat_train)
qat_executable(make_v1 TORCH SOURCES make_v1.cpp PRIVATE qat_train)
