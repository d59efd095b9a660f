find_package(nlohmann_json 3.11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
hearth_library(cli USES hearth_options hearth_server hearth_chat hearth_store hearth_quantize hearth_model hearth_device_cpu hearth_device_cuda
               nlohmann_json::nlohmann_json PkgConfig::libedit)

include(${PROJECT_SOURCE_DIR}/cmake/version.cmake)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS
  "HEARTH_VERSION=\"${PROJECT_VERSION}\";HEARTH_COMMIT=\"${hearth_commit}\";HEARTH_BUILD_NUMBER=${hearth_build_number}")

add_executable(hearth main/main.cpp)
target_link_libraries(hearth PRIVATE hearth_cli)
