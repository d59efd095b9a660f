find_package(Iconv REQUIRED)
hearth_library(options RECURSE USES hearth_chat PkgConfig::text_libraries Iconv::Iconv)
