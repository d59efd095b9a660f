# The planner and the executable are plain C++, and reach a card through the runtime's open_gpu().
if(HEARTH_CUDA)
  file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
  add_library(hearth_cuda_runtime STATIC runtime/cuda_runtime.cpp ${kernels})
  target_compile_options(hearth_cuda_runtime PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${HEARTH_WERROR}>:-Werror>>
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr --fmad=false $<$<BOOL:${HEARTH_WERROR}>:-Werror=all-warnings>>)
  target_link_libraries(hearth_cuda_runtime PRIVATE CUDA::cudart_static)
else()
  add_library(hearth_cuda_runtime STATIC runtime/absent.cpp)
endif()
target_link_libraries(hearth_cuda_runtime PUBLIC hearth_device)

hearth_library(device_cuda USES hearth_device_reference hearth_cuda_runtime)
