find_package(nlohmann_json REQUIRED)
find_package(httplib REQUIRED)
hearth_library(server RECURSE USES hearth_chat nlohmann_json::nlohmann_json)
# The header alone: the library's target would switch on TLS and compression, which the server does not use.
target_include_directories(hearth_server SYSTEM PRIVATE $<TARGET_PROPERTY:httplib::httplib,INTERFACE_INCLUDE_DIRECTORIES>)
