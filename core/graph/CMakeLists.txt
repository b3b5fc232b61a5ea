qat_library(qat_graph UNITY
  SOURCES blocks.cpp graph.cpp node.cpp op_parts.cpp transformers.cpp window.cpp
  PUBLIC qat_base)
