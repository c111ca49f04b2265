halfbyte_library(bench USES hb_client hb_common hb_text)
