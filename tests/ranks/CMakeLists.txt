halfbyte_test(ranks USES hb_engine hb_cpu hb_reference)
