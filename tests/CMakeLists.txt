if(QAT_FUZZ)
  add_subdirectory(fuzz)
  return()
endif()

add_subdirectory(gpu)
if(QAT_CORE_ONLY)
  return()
endif()

find_package(Catch2 3 REQUIRED)

# A Catch2 program that CTest runs. Takes the arguments of qat_library.
function(qat_test name)
  qat_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE Catch2::Catch2WithMain)
  # Optimizing a test takes longer than it saves, but the precompiled header needs it.
  if(NOT TORCH IN_LIST ARGN)
    target_compile_options(${name} PRIVATE -O0)
  endif()
  add_test(NAME ${name} COMMAND ${name})
  # Tests run side by side, where idle threads that spin would hold each other up.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endfunction()

foreach(part base data dist engine fuzz hub io kernels launch peers quant recipe report run)
  add_subdirectory(${part})
endforeach()
