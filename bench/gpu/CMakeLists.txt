add_executable(gpu_profile profile.cpp)
target_link_libraries(gpu_profile PRIVATE hearth_model)

if(HEARTH_CUDA)
  # The paths of other cards, as PTX that the driver compiles for the one at hand. Those of 12.0 are those of plain 9.0.
  foreach(card 75 86 90)
    hearth_cuda_runtime(cuda_runtime_${card} EXCLUDE_FROM_ALL)
    set_target_properties(cuda_runtime_${card} PROPERTIES CUDA_ARCHITECTURES ${card}-virtual)
    add_executable(cuda_test_${card} EXCLUDE_FROM_ALL)
    target_link_libraries(cuda_test_${card} PRIVATE cuda_cases $<LINK_LIBRARY:WHOLE_ARCHIVE,cuda_runtime_${card}>)
  endforeach()
endif()
