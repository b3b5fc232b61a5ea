qat_library(qat_quant SOURCES placement.cpp target.cpp PUBLIC qat_graph)
