halfbyte_library(model USES hb_checkpoint hb_device hb_encode)
