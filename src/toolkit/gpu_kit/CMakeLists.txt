halfbyte_library(gpu_kit USES hb_common hb_runtime)
target_compile_definitions(hb_gpu_kit PRIVATE HALFBYTE_VERSION="${PROJECT_VERSION}")
