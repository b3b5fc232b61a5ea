qat_test(train_test TORCH SOURCES train_test.cpp PRIVATE qat_train)
