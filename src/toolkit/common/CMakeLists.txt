halfbyte_library(common USES hb_checkpoint)
