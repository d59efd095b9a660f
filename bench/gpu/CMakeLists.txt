add_executable(gpu_profile profile.cpp)
target_link_libraries(gpu_profile PRIVATE hearth_model)
