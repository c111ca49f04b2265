halfbyte_library(scheduler USES hb_base)
