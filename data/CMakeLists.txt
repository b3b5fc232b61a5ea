# What needs no codec, and so builds on a bare GPU host.
qat_library(qat_geometry UNITY
  SOURCES image.cpp preprocessing.cpp augment/crop_geometry.cpp augment/edits.cpp
          augment/exact_resize.cpp augment/resize_taps.cpp
  PUBLIC qat_base)
if(QAT_CORE_ONLY)
  return()
endif()

qat_library(qat_data UNITY
  SOURCES augment/apply_edits.cpp augment/fast_resize.cpp augment/handover.cpp
          augment/image_cache.cpp augment/transform.cpp
          codecs/decode.cpp codecs/exif.cpp codecs/heif.cpp codecs/huffman_scan.cpp codecs/jpeg.cpp
          codecs/opencv.cpp codecs/other_formats.cpp codecs/png.cpp codecs/raster.cpp
          codecs/thumbnail.cpp codecs/tiff.cpp
          index/class_index.cpp index/class_list.cpp index/class_readings.cpp
          index/devkit.cpp index/known_sets.cpp
          index/mat_file.cpp index/hold_out.cpp index/image_folder.cpp
          index/indexing.cpp index/layout.cpp index/listing.cpp index/overlap.cpp index/spelling.cpp
          index/split_reader.cpp
          index/image_file.cpp index/shards/members.cpp index/shards/pattern.cpp
          index/shards/samples.cpp
          index/lists/column_names.cpp index/lists/columns.cpp index/lists/csv.cpp
          index/lists/image_finder.cpp index/lists/label_file.cpp index/lists/markdown.cpp
          index/lists/table.cpp index/lists/text_file.cpp
          loader/copies.cpp loader/full_scale.cpp loader/inspection.cpp loader/loader.cpp
          loader/sampling.cpp
  PUBLIC qat_geometry
  PRIVATE lib::archive lib::exif lib::heif lib::jpeg lib::matio lib::png lib::tiff lib::utf8proc
          nlohmann_json::nlohmann_json opencv_core opencv_imgcodecs opencv_imgproc
          yaml-cpp::yaml-cpp)
# A class of its header holds its private types, which GCC allows only in a file compiled alone.
set_source_files_properties(loader/loader.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

qat_library(qat_demo_data SOURCES demo/unpack.cpp
  PUBLIC qat_base PRIVATE opencv_core opencv_imgcodecs)
qat_executable(qat-unpack-demo SOURCES demo/main.cpp PRIVATE qat_demo_data)
