# Sets `result` to every source under the current folder, less those of a folder that has a
# CMakeLists.txt of its own.
function(halfbyte_sources result)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
    file(GLOB lists */CMakeLists.txt)
    foreach(list ${lists})
        cmake_path(GET list PARENT_PATH folder)
        file(GLOB_RECURSE others ${folder}/*.cpp)
        list(REMOVE_ITEM sources ${others} "")
    endforeach()
    set(${result} ${sources} PARENT_SCOPE)
endfunction()

# The library hb_NAME, from the current folder's sources. USES lists what it links.
# X86_ONLY and ARM_ONLY are patterns of the sources that the other processor leaves out.
function(halfbyte_library name)
    cmake_parse_arguments(arg "" "" "USES;X86_ONLY;ARM_ONLY" ${ARGN})
    halfbyte_sources(sources)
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

# The test program NAME_test, from the current folder's sources.
function(halfbyte_test name)
    cmake_parse_arguments(arg "" "" "USES" ${ARGN})
    halfbyte_sources(sources)
    add_executable(${name}_test ${sources})
    target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(${name}_test PRIVATE ${arg_USES} GTest::gmock_main)
    # Optimising test code costs more time than it saves.
    target_compile_options(${name}_test PRIVATE -O0)
    add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
