halfbyte_test(synth USES hb_synth)
