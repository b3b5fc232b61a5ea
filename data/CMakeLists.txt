find_package(OpenMP REQUIRED COMPONENTS CXX)

qat_library(qat_data
  SOURCES crop_geometry.cpp decode.cpp exact_resize.cpp fast_resize.cpp image.cpp image_folder.cpp
          loader.cpp sampling.cpp transform.cpp
  PUBLIC qat_base
  PRIVATE opencv_core opencv_imgcodecs torch ${OpenMP_CXX_LIBRARIES})

qat_library(qat_demo_data SOURCES demo/unpack.cpp
  PUBLIC qat_base PRIVATE opencv_core opencv_imgcodecs)
qat_executable(qat-unpack-demo SOURCES demo/main.cpp PRIVATE qat_demo_data)
