halfbyte_test(runtime USES hb_scripted_model)
