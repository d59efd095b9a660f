# HEARTH_CUDA is on by default where nvcc is found.
if(NOT DEFINED HEARTH_CUDA OR HEARTH_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc PATHS ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(CMAKE_CUDA_COMPILER)
  option(HEARTH_CUDA "Build the CUDA device" ON)
endif()
if(NOT HEARTH_CUDA)
  return()
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 89-real 90a-real 120-real 90-virtual)
endif()
if(NOT CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
set(CMAKE_CUDA_STANDARD 20)
enable_language(CUDA)
# The runtime must be this compiler's, even where the system has another.
list(PREPEND CMAKE_LIBRARY_PATH ${CMAKE_CUDA_HOST_IMPLICIT_LINK_DIRECTORIES})
find_package(CUDAToolkit 12.8 REQUIRED)

# Warpgroup products need the "a" target, whose PTX no other card can use.
if(CMAKE_CUDA_ARCHITECTURES STREQUAL native)
  set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
  list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^90-real$" 90a-real)
endif()
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^90a$" 90a-real)

# hearth_cuda_runtime(name [EXCLUDE_FROM_ALL]): the kernels and the calls to the CUDA runtime as a library.
function(hearth_cuda_runtime name)
  set(folder ${PROJECT_SOURCE_DIR}/src/device/cuda)
  file(GLOB kernels CONFIGURE_DEPENDS ${folder}/kernels/*.cu)
  add_library(${name} STATIC ${ARGN} ${folder}/runtime/cuda_runtime.cpp ${kernels})
  target_compile_options(${name} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${HEARTH_WERROR}>:-Werror>>
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr --fmad=false $<$<BOOL:${HEARTH_WERROR}>:-Werror=all-warnings>>)
  target_link_libraries(${name} PUBLIC hearth_device PRIVATE CUDA::cudart_static)
endfunction()
