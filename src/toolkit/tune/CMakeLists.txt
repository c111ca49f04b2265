halfbyte_library(tune USES hb_common hb_runtime)
