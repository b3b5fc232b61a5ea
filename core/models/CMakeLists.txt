qat_library(qat_models SOURCES mobilenet_v2.cpp registry.cpp resnet.cpp PUBLIC qat_graph)
