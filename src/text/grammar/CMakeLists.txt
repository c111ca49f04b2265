halfbyte_library(grammar USES hb_text)
