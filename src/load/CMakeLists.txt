halfbyte_library(load USES hb_cpu hb_gpu hb_quantize hb_reference hb_server hb_tune)
target_compile_definitions(hb_load PRIVATE HALFBYTE_VERSION="${PROJECT_VERSION}")
