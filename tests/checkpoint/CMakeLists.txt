halfbyte_test(checkpoint USES hb_checkpoint)
