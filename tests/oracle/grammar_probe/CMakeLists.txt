add_executable(grammar_probe main.cpp)
target_include_directories(grammar_probe PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(grammar_probe PRIVATE hearth_text)
target_compile_options(grammar_probe PRIVATE -O0)
