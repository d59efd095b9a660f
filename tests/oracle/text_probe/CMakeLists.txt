add_executable(text_probe main.cpp)
target_link_libraries(text_probe PRIVATE hearth_text hearth_model)
target_compile_options(text_probe PRIVATE -O0)
