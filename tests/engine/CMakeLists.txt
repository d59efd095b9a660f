hearth_test(engine USES hearth_engine)
