find_package(CLI11 CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)

halfbyte_library(cli USES hb_bench hb_cpu hb_eval hb_gpu hb_plan hb_profile hb_quantize hb_reference hb_report hb_server hb_synth hb_tune)
target_link_libraries(hb_cli PRIVATE CLI11::CLI11 yaml-cpp)
set_source_files_properties(command.cpp PROPERTIES
    COMPILE_DEFINITIONS HALFBYTE_VERSION="${PROJECT_VERSION}")
