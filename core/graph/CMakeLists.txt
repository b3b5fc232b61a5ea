qat_library(qat_graph
  SOURCES graph.cpp node.cpp op_parts.cpp transformers.cpp window.cpp
  PUBLIC qat_base)
