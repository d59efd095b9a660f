hearth_library(device_cpu RECURSE USES hearth_device)
