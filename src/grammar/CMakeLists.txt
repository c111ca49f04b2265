halfbyte_library(grammar USES hb_schedule hb_text)
