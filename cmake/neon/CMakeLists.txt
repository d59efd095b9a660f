# The CPU device and its kernel tests alone, which need few libraries: `make check-neon` builds this for Arm.
cmake_minimum_required(VERSION 3.25)
project(hearth_neon LANGUAGES CXX)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../..)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
include(../targets.cmake)

set(BUILD_GMOCK OFF)
add_subdirectory(${GOOGLETEST} googletest EXCLUDE_FROM_ALL)
foreach(folder base format device device/reference device/cpu)
  add_subdirectory(${PROJECT_SOURCE_DIR}/src/${folder} ${folder} EXCLUDE_FROM_ALL)
endforeach()
# The rest is not under test and takes little time, so it is left to compile quickly.
target_compile_options(hearth_device_cpu PRIVATE -O2)
target_compile_options(hearth_device_reference PRIVATE -O2)

file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/device/cpu/*.cpp)
list(FILTER tests EXCLUDE REGEX models_test)
add_executable(cpu_test ${tests} ${PROJECT_SOURCE_DIR}/src/model/random/random_tensor.cpp)
target_include_directories(cpu_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(cpu_test PRIVATE hearth_device_cpu hearth_device_reference gtest_main)
