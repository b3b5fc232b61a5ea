qat_test(quant_test SOURCES quant_test.cpp PRIVATE qat_models qat_quant)
