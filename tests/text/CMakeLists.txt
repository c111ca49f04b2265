halfbyte_test(text USES hb_text)
