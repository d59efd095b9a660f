hearth_library(device USES hearth_format)
