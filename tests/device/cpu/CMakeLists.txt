hearth_test(cpu USES hearth_model)
