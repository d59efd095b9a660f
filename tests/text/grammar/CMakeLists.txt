hearth_test(grammar USES hearth_text)
