qat_library(qat_models
  SOURCES mobilenet_v2.cpp mobilenet_v3.cpp registry.cpp resnet.cpp
  PUBLIC qat_graph)
