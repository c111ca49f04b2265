halfbyte_test(base USES hb_base)
