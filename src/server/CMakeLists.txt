find_package(nlohmann_json REQUIRED)
find_package(httplib REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(markdown REQUIRED IMPORTED_TARGET GLOBAL libcmark-gfm)
hearth_library(server RECURSE USES hearth_chat hearth_store hearth_quantize nlohmann_json::nlohmann_json OpenSSL::SSL
  PkgConfig::markdown)
# The header alone: the library's target would switch on compression, which the server does not use.
target_include_directories(hearth_server SYSTEM PRIVATE $<TARGET_PROPERTY:httplib::httplib,INTERFACE_INCLUDE_DIRECTORIES>)

include(${PROJECT_SOURCE_DIR}/cmake/page.cmake)
hearth_embed_page(${CMAKE_CURRENT_BINARY_DIR}/page_files.inc)
file(CONFIGURE OUTPUT config.h CONTENT "")  # a header of cmark-gfm asks for one, which it does not install
set_source_files_properties(page.cpp page_markdown.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
