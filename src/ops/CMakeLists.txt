halfbyte_library(ops USES hb_base)
