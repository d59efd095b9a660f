find_package(nlohmann_json REQUIRED)
find_package(httplib REQUIRED)
find_package(OpenSSL REQUIRED)
hearth_library(server RECURSE USES hearth_chat hearth_store hearth_quantize nlohmann_json::nlohmann_json OpenSSL::SSL)
# The header alone: the library's target would switch on compression, which the server does not use.
target_include_directories(hearth_server SYSTEM PRIVATE $<TARGET_PROPERTY:httplib::httplib,INTERFACE_INCLUDE_DIRECTORIES>)
