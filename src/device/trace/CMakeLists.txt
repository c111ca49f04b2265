halfbyte_library(trace USES hb_device)
