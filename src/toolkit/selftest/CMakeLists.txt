halfbyte_library(selftest USES hb_gpu hb_tune)
