hearth_test(text USES hearth_text)
