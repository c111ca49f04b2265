halfbyte_test(model USES hb_model)
