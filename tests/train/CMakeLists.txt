qat_test(train_test TORCH SOURCES answers_test.cpp train_test.cpp PRIVATE qat_train)
