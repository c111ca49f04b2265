halfbyte_library(tune USES hb_profile hb_runtime)
