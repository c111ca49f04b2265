halfbyte_library(profile USES hb_common hb_cpu hb_engine)
