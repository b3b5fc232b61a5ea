qat_test(base_test UNITY SOURCES base_test.cpp text_test.cpp PRIVATE qat_base)
