qat_test(hub_test SOURCES settings_test.cpp PRIVATE qat_hub)
