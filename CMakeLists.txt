cmake_minimum_required(VERSION 3.25)
project(halfbyte VERSION 0.1.0 LANGUAGES CXX)

option(HALFBYTE_TESTS "Build the tests" OFF)

if(NOT PROJECT_IS_TOP_LEVEL)
    include(cmake/subproject.cmake)
endif()
include(cmake/toolchain.cmake)
include(cmake/targets.cmake)

foreach(part base checkpoint text schedule grammar ops backends groups model engine profile synth quantize tune selftest server load client eval bench report plan kit cli)
    add_subdirectory(src/${part})
endforeach()
add_subdirectory(src/api)

add_executable(halfbyte src/main.cpp)
target_link_libraries(halfbyte PRIVATE hb_cli)

if(NOT PROJECT_IS_TOP_LEVEL)
    return()
endif()

include(cmake/install.cmake)
add_subdirectory(benchmarks)
add_subdirectory(tests/conformance/agents)

if(HALFBYTE_TESTS)
    enable_testing()
    find_package(GTest REQUIRED)

    foreach(part support emulation base checkpoint text schedule grammar backends model engine ranks profile synth quantize tune server eval bench report plan kit gpu cli fuzz)
        add_subdirectory(tests/${part})
    endforeach()
    add_subdirectory(tests/api)
    add_subdirectory(tests/intake)
endif()
