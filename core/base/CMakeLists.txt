qat_library(qat_base SOURCES digest.cpp files.cpp output.cpp paths.cpp text.cpp)
