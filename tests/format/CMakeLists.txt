hearth_test(format USES hearth_quantize)
