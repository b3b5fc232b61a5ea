qat_library(qat_base UNITY SOURCES digest.cpp files.cpp output.cpp paths.cpp seal.cpp text.cpp)
if(iconv_LIBRARY)
  target_link_libraries(qat_base PRIVATE ${iconv_LIBRARY})
endif()
