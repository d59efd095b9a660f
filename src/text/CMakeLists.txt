find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(text_libraries REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8 libutf8proc)
hearth_library(text RECURSE USES hearth_format nlohmann_json::nlohmann_json PkgConfig::text_libraries)
