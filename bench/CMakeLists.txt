add_executable(hearth_parts parts.cpp)
target_link_libraries(hearth_parts PRIVATE hearth_model)
