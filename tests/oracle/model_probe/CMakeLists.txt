add_executable(model_probe main.cpp)
target_include_directories(model_probe PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(model_probe PRIVATE hearth_model)
target_compile_options(model_probe PRIVATE -O0)
