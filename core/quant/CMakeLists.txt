qat_library(qat_quant UNITY
  SOURCES constraints.cpp layer_table.cpp methods.cpp placement.cpp quantizer_spec.cpp rules.cpp
          target.cpp
  PUBLIC qat_graph)
