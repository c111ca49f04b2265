cmake_minimum_required(VERSION 3.25)
project(halfbyte VERSION 0.1.0 LANGUAGES CXX)

option(HALFBYTE_TESTS "Build the tests" OFF)

if(NOT PROJECT_IS_TOP_LEVEL)
    include(cmake/subproject.cmake)
endif()
include(cmake/toolchain.cmake)
include(cmake/targets.cmake)

set(layers base checkpoint text device distributed model scheduler engine runtime server api toolkit
           cli)
foreach(layer ${layers})
    add_subdirectory(src/${layer})
endforeach()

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

    foreach(folder support ${layers} fuzz)
        add_subdirectory(tests/${folder})
    endforeach()
endif()
