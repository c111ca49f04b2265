halfbyte_library(tune USES hb_profile hb_quantize)
set_source_files_properties(tuning_table.cpp PROPERTIES
    COMPILE_DEFINITIONS HALFBYTE_VERSION="${PROJECT_VERSION}")
