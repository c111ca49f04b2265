halfbyte_library(synth USES hb_model hb_text)
