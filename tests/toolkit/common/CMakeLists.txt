halfbyte_test(common USES hb_common)
