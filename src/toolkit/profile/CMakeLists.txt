halfbyte_library(profile USES hb_cpu hb_engine)
