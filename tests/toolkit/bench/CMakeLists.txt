halfbyte_test(bench USES hb_bench hb_server)
