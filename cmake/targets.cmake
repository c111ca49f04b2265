# The library hb_NAME, from every source under the current folder. USES lists what it may call.
# X86_ONLY and ARM_ONLY are patterns of the sources that the other processor leaves out.
function(halfbyte_library name)
    cmake_parse_arguments(arg "" "" "USES;X86_ONLY;ARM_ONLY" ${ARGN})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
    if(HALFBYTE_ARM)
        file(GLOB foreign ${arg_X86_ONLY} "")
    else()
        file(GLOB foreign ${arg_ARM_ONLY} "")
    endif()
    list(REMOVE_ITEM sources ${foreign} "")
    add_library(hb_${name} STATIC ${sources})
    target_include_directories(hb_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(hb_${name} PUBLIC ${arg_USES})
endfunction()

# The test program NAME_test, from every source under the current folder.
function(halfbyte_test name)
    cmake_parse_arguments(arg "" "" "USES" ${ARGN})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
    add_executable(${name}_test ${sources})
    target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(${name}_test PRIVATE ${arg_USES} GTest::gmock_main)
    # Optimising test code costs more time than it saves.
    target_compile_options(${name}_test PRIVATE -O0)
    add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
