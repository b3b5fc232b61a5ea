# Runs at install time. Copies the libraries that `program` takes from the conda `environment` to
# `library_folder`, and their licences to `licence_folder`. The system's and the driver's stay out.

cmake_policy(VERSION 3.26...4.4)

# MKL, cuDNN, NVRTC and libtorch open these by name, so no header lists them.
set(opened libmkl_avx* libmkl_def* libmkl_mc3* libmkl_vml_*)
if(EXISTS ${environment}/lib/libtorch_cuda.so)
  list(APPEND opened libcaffe2_nvrtc* libcudnn_* libnvrtc* libtorch_cuda_linalg*)
endif()
list(TRANSFORM opened PREPEND ${environment}/lib/)
list(TRANSFORM opened APPEND .so*)
file(GLOB opened ${opened})

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} MODULES ${opened}
  DIRECTORIES ${environment}/lib
  PRE_EXCLUDE_REGEXES "^lib(cuda|nvidia-ml)\\.so"
    "^(ld-linux.*|lib(c|dl|m|mvec|pthread|resolv|rt|util))\\.so"
  RESOLVED_DEPENDENCIES_VAR needed CONFLICTING_DEPENDENCIES_PREFIX conflicts)
list(TRANSFORM conflicts_FILENAMES PREPEND ${environment}/lib/)

# Each file is copied once, and its other names become links beside it.
set(bundled "")
foreach(library IN LISTS needed opened conflicts_FILENAMES)
  file(REAL_PATH ${library} real)
  cmake_path(GET library FILENAME name)
  cmake_path(GET real FILENAME real_name)
  file(INSTALL ${real} DESTINATION "${library_folder}" TYPE SHARED_LIBRARY MESSAGE_NEVER)
  if(NOT name STREQUAL real_name)
    file(CREATE_LINK ${real_name} "$ENV{DESTDIR}${library_folder}/${name}" SYMBOLIC)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${library_folder}/${name}")
  endif()
  list(APPEND bundled ${real_name})
endforeach()

set(index "The libraries in lib/qat-train come from these conda-forge packages.\n\n")
file(GLOB records ${environment}/conda-meta/*.json)
foreach(path IN LISTS records)
  file(READ ${path} record)
  foreach(name IN LISTS bundled)
    string(FIND "${record}" "/${name}\"" position)
    if(position LESS 0)
      continue()
    endif()
    foreach(field name version license extracted_package_dir)
      string(JSON package_${field} ERROR_VARIABLE ignored GET "${record}" ${field})
    endforeach()
    string(APPEND index "${package_name} ${package_version}: ${package_license}\n")
    # The texts are in the package manager's cache, unless that was cleaned.
    if(EXISTS ${package_extracted_package_dir}/info/licenses)
      file(INSTALL ${package_extracted_package_dir}/info/licenses/
        DESTINATION "${licence_folder}/${package_name}" MESSAGE_NEVER)
    endif()
    break()
  endforeach()
endforeach()
file(WRITE "$ENV{DESTDIR}${licence_folder}/README.txt" "${index}")
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${licence_folder}/README.txt")
