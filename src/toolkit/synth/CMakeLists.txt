halfbyte_library(synth USES hb_common hb_model hb_text)
