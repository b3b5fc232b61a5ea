# OpenCV brings these along. CMake's module for libpng would ask for zlib's headers too.
add_library(qat_codec_libraries INTERFACE)
foreach(pair "jpeg;jpeglib.h" "png;png.h" "tiff;tiffio.h" "deflate;libdeflate.h")
  list(POP_FRONT pair name header)
  find_library(${name}_library ${name} REQUIRED)
  find_path(${name}_headers ${header} REQUIRED)
  target_link_libraries(qat_codec_libraries INTERFACE ${${name}_library})
  target_include_directories(qat_codec_libraries SYSTEM INTERFACE ${${name}_headers})
endforeach()

find_library(utf8proc_library utf8proc REQUIRED)
find_path(utf8proc_headers utf8proc.h REQUIRED)

qat_library(qat_data
  SOURCES codecs/exif.cpp codecs/huffman_scan.cpp codecs/jpeg.cpp codecs/other_formats.cpp
          codecs/png.cpp codecs/raster.cpp codecs/tiff.cpp
          lists/column_names.cpp lists/columns.cpp lists/csv.cpp lists/label_file.cpp
          lists/table.cpp lists/text_file.cpp
          class_list.cpp crop_geometry.cpp decode.cpp devkit.cpp exact_resize.cpp fast_resize.cpp
          full_scale.cpp image.cpp image_cache.cpp image_folder.cpp indexing.cpp inspection.cpp
          layout.cpp listing.cpp loader.cpp overlap.cpp resize_taps.cpp sampling.cpp spelling.cpp
          split_reader.cpp transform.cpp
  PUBLIC qat_base
  PRIVATE opencv_core opencv_imgcodecs qat_codec_libraries ${utf8proc_library})
target_include_directories(qat_data SYSTEM PRIVATE ${utf8proc_headers})

qat_library(qat_demo_data SOURCES demo/unpack.cpp
  PUBLIC qat_base PRIVATE opencv_core opencv_imgcodecs)
qat_executable(qat-unpack-demo SOURCES demo/main.cpp PRIVATE qat_demo_data)
