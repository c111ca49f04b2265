halfbyte_library(runtime USES hb_cpu hb_engine hb_gpu hb_grammar hb_reference hb_text)
target_compile_definitions(hb_runtime PRIVATE HALFBYTE_VERSION="${PROJECT_VERSION}")
