halfbyte_library(engine USES hb_distributed hb_model hb_scheduler hb_trace)
