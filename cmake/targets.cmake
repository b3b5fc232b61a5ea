# Helpers that give every target the same options.

add_library(qat_options INTERFACE)
target_include_directories(qat_options INTERFACE ${PROJECT_SOURCE_DIR})
# Without contraction, float results do not depend on the instruction set.
target_compile_options(qat_options INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off>
  $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${QAT_WERROR}>>:-Werror>)
target_link_libraries(qat_options INTERFACE fmt::fmt Threads::Threads)

# Parsing at::Tensor is most of the time that a libtorch file takes to compile, so it is done once.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/torch_pch.cpp CONTENT "")
add_library(qat_torch_pch OBJECT ${PROJECT_BINARY_DIR}/torch_pch.cpp)
target_link_libraries(qat_torch_pch PRIVATE qat_options torch)
target_precompile_headers(qat_torch_pch PRIVATE <ATen/core/Tensor.h> <filesystem> <fmt/format.h>)

function(qat_configure target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "TORCH;UNITY" "" "SOURCES;PUBLIC;PRIVATE")
  target_sources(${target} PRIVATE ${ARG_SOURCES})
  target_link_libraries(${target} PUBLIC qat_options ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  if(ARG_TORCH)
    target_link_libraries(${target} PUBLIC torch)
    target_precompile_headers(${target} REUSE_FROM qat_torch_pch)
  endif()
  # A file with heavy headers, libtorch's or JSON's, costs seconds before its first line.
  if(ARG_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)
  endif()
endfunction()

# qat_library(NAME [TORCH] [UNITY] SOURCES ... [PUBLIC libraries...] [PRIVATE libraries...])
# UNITY compiles its files a few at a time, so their private names must differ.
function(qat_library name)
  add_library(${name} STATIC)
  qat_configure(${name} ${ARGN})
endfunction()

# Generated code, so it gets neither our warnings nor our linters.
add_custom_target(qat_generated_headers)
function(qat_proto_library name schema)
  add_library(${name} STATIC ${schema})
  protobuf_generate(TARGET ${name})
  target_include_directories(${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
  add_dependencies(qat_generated_headers ${name})
endfunction()

# Likewise. The result is headers alone, and FlatBuffers needs no library for them.
function(qat_flatbuffers_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SCHEMAS;OPTIONS")
  foreach(schema IN LISTS ARG_SCHEMAS)
    get_filename_component(stem ${schema} NAME_WE)
    set(header ${CMAKE_CURRENT_BINARY_DIR}/generated/${stem}_generated.h)
    add_custom_command(OUTPUT ${header} DEPENDS ${schema}
      COMMAND flatbuffers::flatc --cpp --cpp-std c++17 --scoped-enums --gen-object-api
              ${ARG_OPTIONS} --no-warnings -o generated ${CMAKE_CURRENT_SOURCE_DIR}/${schema})
    list(APPEND headers ${header})
  endforeach()
  add_library(${name} INTERFACE ${headers})
  target_include_directories(${name} SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/generated
    $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)
  add_dependencies(qat_generated_headers ${name})
endfunction()

# PyTorch's own builds carry the headers of an old protobuf, so those of ours must be found first.
function(qat_prefer_own_protobuf target)
  get_target_property(protobuf_folders protobuf::libprotobuf INTERFACE_INCLUDE_DIRECTORIES)
  list(GET protobuf_folders 0 protobuf_folder)
  set(own_protobuf ${PROJECT_BINARY_DIR}/own_protobuf)
  file(MAKE_DIRECTORY ${own_protobuf})
  file(CREATE_LINK ${protobuf_folder}/google ${own_protobuf}/google SYMBOLIC)
  target_include_directories(${target} SYSTEM BEFORE PRIVATE ${own_protobuf})
endfunction()

# Takes the arguments of qat_library.
function(qat_executable name)
  add_executable(${name})
  qat_configure(${name} ${ARGN})
endfunction()
