qat_test(report_test SOURCES report_test.cpp PRIVATE qat_report)
