# `cmake --install` and CPack. The installed tree can be moved, and needs nothing of the checkout.

set(documents share/doc/qat-train)
set(libraries lib/qat-train)

install(TARGETS qat-train RUNTIME DESTINATION bin)
install(DIRECTORY configs DESTINATION ${QAT_SHARED_DIR})
install(DIRECTORY data/demo DESTINATION ${QAT_SHARED_DIR}
  FILES_MATCHING PATTERN *.png PATTERN README.md PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs DESTINATION ${documents})
install(FILES LICENSE README.md DESTINATION ${documents})

set(completion ${PROJECT_BINARY_DIR}/completion.bash)
add_custom_command(OUTPUT ${completion} COMMAND qat-train completion > ${completion}
  DEPENDS qat-train)
add_custom_target(qat_completion ALL DEPENDS ${completion})
install(FILES ${completion} DESTINATION share/bash-completion/completions RENAME qat-train)

if(QAT_BUNDLE_FROM)
  set_target_properties(qat-train PROPERTIES INSTALL_RPATH $ORIGIN/../${libraries})
  # Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies, and comes before the
  # LD_LIBRARY_PATH of whichever environment is active.
  target_link_options(qat-train PRIVATE LINKER:--disable-new-dtags)
  install(CODE "
    set(program \"$<TARGET_FILE:qat-train>\")
    set(environment \"${QAT_BUNDLE_FROM}\")
    set(library_folder \"\${CMAKE_INSTALL_PREFIX}/${libraries}\")
    set(licence_folder \"\${CMAKE_INSTALL_PREFIX}/${documents}/licences\")
    set(CMAKE_OBJDUMP \"${CMAKE_OBJDUMP}\")")
  install(SCRIPT cmake/bundle.cmake)
else()
  set_target_properties(qat-train PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

set(flavor cpu)
if(QAT_CUDA)
  set(flavor cuda)
endif()
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME qat-train-${PROJECT_VERSION}-${flavor}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Quantization-aware training of image classifiers")
set(CPACK_PACKAGE_CHECKSUM SHA256)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
