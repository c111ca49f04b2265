halfbyte_library(host USES hb_ops)
