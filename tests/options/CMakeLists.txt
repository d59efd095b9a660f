hearth_test(options USES hearth_options)
