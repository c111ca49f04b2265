halfbyte_library(reference USES hb_host)
