find_package(Threads REQUIRED)

# qat_find_library(NAME HEADER [SUBFOLDER]...) makes the target lib::NAME. It is for libraries whose
# CMake package some distributions leave out, or that would ask for more than we link.
function(qat_find_library name header)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN} REQUIRED)
  add_library(lib::${name} UNKNOWN IMPORTED)
  set_target_properties(lib::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()

if(QAT_CUDA)
  set(CMAKE_CUDA_STANDARD 20)
  set(own_architectures ${CMAKE_CUDA_ARCHITECTURES})
  if(NOT own_architectures)
    set(CMAKE_CUDA_ARCHITECTURES 75)  # Until the compiler's version is known.
  endif()
  enable_language(CUDA)
  # sm_89 runs the code for sm_86; GPUs newer than sm_120 compile its PTX.
  if(NOT own_architectures AND CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
    set(own_architectures 70-real 75-real 80-real 86-real 90-real 100-real 120)
  elseif(NOT own_architectures)
    set(own_architectures 75-real 80-real 86-real 90-real 100-real 110-real 120)
  endif()
endif()

# PyTorch's own builds carry an old protoc and its headers, which must not be found. Their package
# also puts an empty target in protobuf's place, unless that is there first.
if(NOT QAT_CORE_ONLY)
  find_package(Protobuf CONFIG QUIET)
  if(NOT Protobuf_FOUND)
    block()
      foreach(prefix IN LISTS CMAKE_PREFIX_PATH)
        if(EXISTS ${prefix}/lib/libtorch_global_deps.so)
          list(APPEND CMAKE_IGNORE_PREFIX_PATH ${prefix})
        endif()
      endforeach()
      find_package(Protobuf MODULE REQUIRED)
    endblock()
  endif()
endif()

# libtorch's package probes for GPUs unless it has a list, and then replaces our CUDA settings.
set(TORCH_CUDA_ARCH_LIST 7.5)
set(own_cuda_flags "${CMAKE_CUDA_FLAGS}")
unset(CMAKE_CUDA_ARCHITECTURES)
find_package(Torch 2.10 REQUIRED)

if(QAT_CUDA)
  if(NOT TARGET torch_cuda)
    message(FATAL_ERROR "QAT_CUDA needs a CUDA build of libtorch, and ${Torch_DIR} is not one")
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${own_architectures})
  set(CMAKE_CUDA_FLAGS "${own_cuda_flags}")
  find_package(CUDAToolkit REQUIRED)
  # c10d's option structs depend on the header's version, so libtorch's own NCCL comes first.
  find_path(NCCL_INCLUDE_DIR nccl.h REQUIRED
    HINTS ${TORCH_INSTALL_PREFIX}/../nvidia/nccl/include ${TORCH_INSTALL_PREFIX}/include)
  find_library(NCCL_LIBRARY NAMES libnccl.so.2 nccl REQUIRED HINTS ${NCCL_INCLUDE_DIR}/../lib)
  add_library(qat_cuda_deps INTERFACE)
  target_include_directories(qat_cuda_deps SYSTEM INTERFACE ${NCCL_INCLUDE_DIR})
  target_link_libraries(qat_cuda_deps INTERFACE CUDA::cudart)
  # Only for the code that needs it, since CI takes the rest from the CPU build.
  target_compile_definitions(qat_cuda_deps INTERFACE QAT_CUDA)
  # In the toolkit, or in the wheel nvidia-nvjpeg. Without it the CPU decodes all images.
  set(wheel ${TORCH_INSTALL_PREFIX}/../nvidia/cu${CUDAToolkit_VERSION_MAJOR})
  find_path(NVJPEG_INCLUDE_DIR nvjpeg.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${wheel}/include)
  find_library(NVJPEG_LIBRARY NAMES nvjpeg libnvjpeg.so.${CUDAToolkit_VERSION_MAJOR}
    HINTS ${CUDAToolkit_LIBRARY_DIR} ${wheel}/lib)
endif()

# PyTorch's own builds carry fmt's headers without its library, and those would hide any other's.
if(EXISTS ${TORCH_INSTALL_PREFIX}/include/fmt AND NOT EXISTS ${TORCH_INSTALL_PREFIX}/lib/cmake/fmt)
  add_library(fmt::fmt INTERFACE IMPORTED)
  target_include_directories(fmt::fmt INTERFACE ${TORCH_INSTALL_PREFIX}/include)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
else()
  find_package(fmt REQUIRED)
endif()

# glibc has iconv. But where GNU libiconv is installed too, as in conda, its header comes first.
find_library(iconv_LIBRARY iconv)

if(QAT_CORE_ONLY)
  return()
endif()

find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL 7.87 REQUIRED)
find_package(flatbuffers REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenCV REQUIRED COMPONENTS core imgcodecs imgproc)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(yaml-cpp REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp)  # Before 0.8.
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

qat_find_library(archive archive.h)
qat_find_library(exif libexif/exif-data.h)
qat_find_library(heif libheif/heif.h)
qat_find_library(jpeg jpeglib.h)
qat_find_library(matio matio.h)
qat_find_library(png png.h)
qat_find_library(tiff tiffio.h)
qat_find_library(utf8proc utf8proc.h)
qat_find_library(zip zip.h)

# ONNX Runtime's own CMake package is missing from most of its distributions.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h REQUIRED
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)
add_library(onnxruntime SHARED IMPORTED)
set_target_properties(onnxruntime PROPERTIES
  IMPORTED_LOCATION ${ONNXRUNTIME_LIBRARY}
  INTERFACE_INCLUDE_DIRECTORIES ${ONNXRUNTIME_INCLUDE_DIR})
