halfbyte_test(eval USES hb_eval hb_server)
