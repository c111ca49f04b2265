halfbyte_test(tune USES hb_tune hb_quantize hb_reference)
