halfbyte_test(distributed USES hb_engine hb_cpu hb_reference)
