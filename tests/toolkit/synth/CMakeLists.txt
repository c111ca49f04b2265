halfbyte_test(synth USES hb_synth hb_engine hb_reference)
