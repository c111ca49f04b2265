halfbyte_library(engine USES hb_schedule hb_model hb_groups)
