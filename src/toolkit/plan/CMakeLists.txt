# The data files become strings of the program, so that it needs nothing beside it.
file(GLOB hardware_files CONFIGURE_DEPENDS hardware/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${hardware_files} efficiency.json)
set(hardware "")
foreach(file ${hardware_files})
    file(READ ${file} text)
    string(APPEND hardware "R\"(${text})\",")
endforeach()
file(READ efficiency.json efficiency)
file(CONFIGURE OUTPUT plan_data.inc CONTENT [[
constexpr std::array kBuiltInHardware = {@hardware@};
constexpr const char* kBuiltInEfficiency = R"json(@efficiency@)json";
]] @ONLY)

halfbyte_library(plan USES hb_bench hb_profile hb_runtime)
target_include_directories(hb_plan SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
