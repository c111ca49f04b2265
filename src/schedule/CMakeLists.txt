halfbyte_library(schedule USES hb_base)
