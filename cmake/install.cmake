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

# Otherwise CMake pads the RPATH with empty entries, which load libraries from the working folder.
set_target_properties(qat-train PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

if(QAT_BUNDLE_FROM)
  # The first serves the build tree. Installing leaves only the second.
  set_target_properties(qat-train PROPERTIES
    INSTALL_RPATH "${QAT_BUNDLE_FROM}/lib;$ORIGIN/../${libraries}")
  # Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies, and comes before the
  # LD_LIBRARY_PATH of whichever environment is active.
  target_link_options(qat-train PRIVATE LINKER:--disable-new-dtags)
  install(CODE "
    set(program \"$<TARGET_FILE:qat-train>\")
    file(RPATH_SET FILE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/bin/qat-train\"
      NEW_RPATH \"\$ORIGIN/../${libraries}\")
    set(environment \"${QAT_BUNDLE_FROM}\")
    set(library_folder \"\${CMAKE_INSTALL_PREFIX}/${libraries}\")
    set(licence_folder \"\${CMAKE_INSTALL_PREFIX}/${documents}/licences\")
    set(CMAKE_OBJDUMP \"${CMAKE_OBJDUMP}\")")
  install(SCRIPT cmake/bundle.cmake)
endif()

set(flavor cpu)
if(QAT_CUDA AND CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
  set(flavor cuda12)
elseif(QAT_CUDA)
  set(flavor cuda)
endif()
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME qat-train-${PROJECT_VERSION}-${flavor}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Quantization-aware training of image classifiers")
set(CPACK_PACKAGE_CHECKSUM SHA256)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
