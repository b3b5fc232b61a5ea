qat_library(qat_base SOURCES digest.cpp files.cpp paths.cpp text.cpp)
