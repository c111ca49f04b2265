halfbyte_test(client USES hb_client)
