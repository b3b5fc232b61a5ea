qat_library(qat_graph
  SOURCES graph.cpp
  PUBLIC qat_base)
