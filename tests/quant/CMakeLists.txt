qat_test(quant_test UNITY SOURCES placement_test.cpp quant_test.cpp PRIVATE qat_models qat_quant)
