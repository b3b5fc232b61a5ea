qat_library(qat_nccl_log SOURCES nccl_log.cpp PUBLIC qat_base)

qat_library(qat_dist TORCH UNITY
  SOURCES agreement.cpp backend_group.cpp collective_check.cpp current_failure.cpp gloo_backend.cpp
  PUBLIC qat_launch)

# These need the part of qat_launch that needs OpenSSL.
if(NOT QAT_CORE_ONLY)
  target_sources(qat_dist PRIVATE agent_store.cpp job.cpp joining.cpp)
endif()

if(QAT_CUDA)
  target_sources(qat_dist PRIVATE nccl_backend.cpp)
  target_link_libraries(qat_dist PRIVATE qat_cuda_deps qat_nccl_log ${NCCL_LIBRARY})
endif()

# Where libtorch comes without Gloo's headers, each one that c10d includes gets a stand-in.
find_path(GLOO_INCLUDE_DIR gloo/rendezvous/store.h PATHS ${TORCH_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(NOT GLOO_INCLUDE_DIR)
  set(stand_ins ${CMAKE_CURRENT_BINARY_DIR}/gloo_stand_ins)
  foreach(header algorithm common/error context rendezvous/store transport/device)
    file(CONFIGURE OUTPUT ${stand_ins}/gloo/${header}.h
      CONTENT "#include \"core/dist/gloo_declarations.h\"\n")
  endforeach()
  target_include_directories(qat_dist SYSTEM PRIVATE ${stand_ins})
endif()
