qat_test(data_test UNITY
  SOURCES class_list_test.cpp class_names_test.cpp columns_test.cpp decode_test.cpp demo_test.cpp
          devkit_test.cpp hold_out_test.cpp image_folder_test.cpp jpeg_test.cpp labels_test.cpp
          loader_test.cpp sampling_test.cpp transform_test.cpp
  PRIVATE lib::jpeg lib::matio qat_data qat_demo_data opencv_core opencv_imgcodecs)
target_compile_definitions(data_test PRIVATE QAT_DEMO_SHEETS="${PROJECT_SOURCE_DIR}/data/demo")

qat_executable(qat-data-bench TORCH SOURCES ../bench/data_bench.cpp PRIVATE qat_sources)
