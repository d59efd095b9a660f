hearth_test(base USES hearth_base)
