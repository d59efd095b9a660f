hearth_test(model USES hearth_model)
