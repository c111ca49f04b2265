halfbyte_library(eval USES hb_client hb_common hb_engine hb_text)
