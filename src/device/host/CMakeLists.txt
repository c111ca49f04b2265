halfbyte_library(host USES hb_device)
