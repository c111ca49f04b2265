halfbyte_library(selftest USES hb_common hb_gpu hb_model hb_trace)
