add_executable(hearth_parts parts.cpp)
target_link_libraries(hearth_parts PRIVATE hearth_model rt)
add_executable(hearth_drafting drafting.cpp)
target_link_libraries(hearth_drafting PRIVATE hearth_model)
