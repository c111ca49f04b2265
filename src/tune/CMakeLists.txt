halfbyte_library(tune USES hb_profile)
set_source_files_properties(tuning_table.cpp PROPERTIES
    COMPILE_DEFINITIONS HALFBYTE_VERSION="${PROJECT_VERSION}")
