hearth_test(router USES hearth_server)
