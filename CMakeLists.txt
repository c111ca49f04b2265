cmake_minimum_required(VERSION 3.25)
project(halfbyte VERSION 0.1.0 LANGUAGES CXX)

option(HALFBYTE_TESTS "Build the tests" OFF)

include(cmake/toolchain.cmake)
include(cmake/targets.cmake)

if(HALFBYTE_TESTS)
    enable_testing()
    find_package(GTest REQUIRED)
endif()

foreach(part base checkpoint text schedule ops backends model engine synth server cli)
    if(EXISTS ${PROJECT_SOURCE_DIR}/src/${part}/CMakeLists.txt)
        add_subdirectory(src/${part})
    endif()
    if(HALFBYTE_TESTS AND EXISTS ${PROJECT_SOURCE_DIR}/tests/${part}/CMakeLists.txt)
        add_subdirectory(tests/${part})
    endif()
endforeach()
