qat_executable(qat-probe TORCH SOURCES probe.cpp PRIVATE qat_commands qat_train)
