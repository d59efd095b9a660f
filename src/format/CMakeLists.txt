find_package(nlohmann_json REQUIRED)
hearth_library(format USES hearth_base nlohmann_json::nlohmann_json)
add_subdirectory(quantize)
