hearth_library(options USES hearth_engine)
