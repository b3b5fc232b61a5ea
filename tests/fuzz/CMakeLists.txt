# NAME_fuzzer.cpp becomes the program fuzz-NAME. It starts from what seeds.py writes for NAME, and
# uses NAME.dict if there is one. The libraries that it links must be free of libtorch.
function(qat_fuzzer name)
  if(QAT_FUZZ)
    qat_executable(fuzz-${name} SOURCES ${name}_fuzzer.cpp PRIVATE ${ARGN})
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz-${name})
  else()
    # Never built. It puts the harness in the compile database, for clang-tidy.
    add_library(fuzz-${name} OBJECT EXCLUDE_FROM_ALL)
    qat_configure(fuzz-${name} SOURCES ${name}_fuzzer.cpp PRIVATE ${ARGN})
  endif()
endfunction()

add_custom_target(fuzzers)
qat_fuzzer(onnx qat_onnx_import qat_onnx_proto)
qat_fuzzer(pickle qat_tensor_files)
qat_fuzzer(recipe qat_recipe)
qat_fuzzer(safetensors qat_tensor_files)
