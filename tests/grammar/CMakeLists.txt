halfbyte_test(grammar USES hb_grammar)
