qat_test(quant_test SOURCES placement_test.cpp quant_test.cpp PRIVATE qat_models qat_quant)
