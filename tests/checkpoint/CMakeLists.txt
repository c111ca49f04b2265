halfbyte_test(checkpoint USES hb_model)
