find_package(nlohmann_json 3.11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
hearth_library(cli RECURSE USES hearth_options hearth_server hearth_chat hearth_store hearth_quantize hearth_model hearth_device_cpu hearth_device_cuda
               nlohmann_json::nlohmann_json PkgConfig::libedit)

include(${PROJECT_SOURCE_DIR}/cmake/version.cmake)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS
  "HEARTH_VERSION=\"${PROJECT_VERSION}\";HEARTH_COMMIT=\"${hearth_commit}\";HEARTH_BUILD_NUMBER=${hearth_build_number}")

add_executable(hearth ../main.cpp)
target_link_libraries(hearth PRIVATE hearth_cli)

# The names of the programs that Hearth stands in for. Installed, they have a folder of their own, and shadow nothing.
include(GNUInstallDirs)
install(TARGETS hearth)
set(links ${PROJECT_BINARY_DIR}/links)
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${links})
file(RELATIVE_PATH installed ${CMAKE_INSTALL_FULL_LIBEXECDIR}/hearth ${CMAKE_INSTALL_FULL_BINDIR}/hearth)
foreach(name llama-server llama-cli llama-completion llama-bench llama-perplexity llama-quantize llama ollama)
  file(CREATE_LINK hearth ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} SYMBOLIC)
  file(CREATE_LINK ${installed} ${links}/${name} SYMBOLIC)
endforeach()
install(DIRECTORY ${links}/ DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/hearth)
