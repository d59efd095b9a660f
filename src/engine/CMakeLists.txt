hearth_library(engine USES hearth_device)
