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
  add_test(NAME ${name} COMMAND ${name})
endfunction()

foreach(part base data dist engine formats fuzz kernels peers quant recipe report train)
  add_subdirectory(${part})
endforeach()
