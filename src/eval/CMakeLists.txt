halfbyte_library(eval USES hb_model hb_text)
