hearth_library(model RECURSE USES hearth_text hearth_device_reference hearth_device_cpu hearth_device_cuda ${CMAKE_DL_LIBS})
