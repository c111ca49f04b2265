halfbyte_library(report USES hb_bench hb_eval)
