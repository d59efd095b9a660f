file(GLOB cases CONFIGURE_DEPENDS *.cpp)
add_library(cuda_cases OBJECT ${cases})
target_include_directories(cuda_cases PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(cuda_cases PRIVATE -O0)
target_link_libraries(cuda_cases PUBLIC hearth_model GTest::gmock GTest::gtest_main)

# The real kernel source, compiled as C++ over the twins of its primitives. The linker then has no use for the runtime.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/device/cuda/kernels/*.cu)
file(GLOB emulator CONFIGURE_DEPENDS emulator/*.cpp)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX
  COMPILE_OPTIONS "-O1;-fno-strict-aliasing;-include;device/cuda/emulator/twin.h")
add_executable(cuda_emulated_test ${kernels} ${emulator})
target_link_libraries(cuda_emulated_test PRIVATE cuda_cases)
add_test(NAME cuda_emulated COMMAND cuda_emulated_test)

if(HEARTH_CUDA)
  add_executable(cuda_test)
  target_link_libraries(cuda_test PRIVATE cuda_cases)
  add_test(NAME cuda COMMAND cuda_test)
endif()
