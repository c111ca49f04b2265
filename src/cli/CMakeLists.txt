find_package(CLI11 CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)

halfbyte_library(cli USES hb_bench hb_eval hb_gpu_kit hb_plan hb_profile hb_quantize hb_report
                          hb_selftest hb_server hb_synth hb_tune)
target_link_libraries(hb_cli PRIVATE CLI11::CLI11 yaml-cpp)
# CLI11 is slow to compile, and this file seldom changes.
set_source_files_properties(parser/arguments.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(hb_cli PRIVATE HALFBYTE_VERSION="${PROJECT_VERSION}")
