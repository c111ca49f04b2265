halfbyte_library(eval USES hb_client hb_model hb_text)
