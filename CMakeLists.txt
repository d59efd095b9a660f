cmake_minimum_required(VERSION 3.25)
project(hearth VERSION 0.1.0 LANGUAGES CXX)

option(HEARTH_TESTS "Build the tests" OFF)
option(HEARTH_WERROR "Treat warnings in src/ as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/cuda.cmake)
include(cmake/targets.cmake)

# Each folder may use only those before it.
foreach(folder base format text device device/reference device/cpu device/cuda model engine chat store options server cli mpi)
  add_subdirectory(src/${folder})
endforeach()

if(HEARTH_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  file(GLOB_RECURSE test_lists CONFIGURE_DEPENDS tests/*/CMakeLists.txt bench/CMakeLists.txt)
  foreach(list ${test_lists})
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endif()
