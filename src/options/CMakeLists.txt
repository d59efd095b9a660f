hearth_library(options RECURSE USES hearth_chat PkgConfig::text_libraries)
