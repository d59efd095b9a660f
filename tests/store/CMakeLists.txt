hearth_test(store USES hearth_store)
