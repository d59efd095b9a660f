add_executable(hearth_depth main.cpp)
target_link_libraries(hearth_depth PRIVATE hearth_model)
