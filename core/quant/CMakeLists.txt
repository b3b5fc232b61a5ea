qat_library(qat_quant SOURCES coding.cpp layer_table.cpp methods.cpp placement.cpp rules.cpp target.cpp
  PUBLIC qat_graph)
