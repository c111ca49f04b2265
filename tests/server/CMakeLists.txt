halfbyte_test(server USES hb_server hb_test_client)
