find_package(hwy REQUIRED)
hearth_library(quantize USES hearth_format hwy::hwy)
