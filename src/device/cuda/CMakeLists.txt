# The planner and the executable are plain C++, and reach a card through the runtime's open_gpu().
if(HEARTH_CUDA)
  hearth_cuda_runtime(hearth_cuda_runtime)
else()
  add_library(hearth_cuda_runtime STATIC runtime/absent.cpp)
  target_link_libraries(hearth_cuda_runtime PUBLIC hearth_device)
endif()

hearth_library(device_cuda USES hearth_device_reference hearth_cuda_runtime)
