qat_library(qat_models UNITY
  SOURCES convnext.cpp mobilenet_v2.cpp mobilenet_v3.cpp registry.cpp resnet.cpp
          vision_transformer.cpp
  PUBLIC qat_graph)
