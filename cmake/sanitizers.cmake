# The builds under AddressSanitizer and UndefinedBehaviorSanitizer, for clang. The build type is
# Sanitized, or Fuzzed to add libFuzzer's coverage. Both are laid out to compile quickly.

set(ignored ${CMAKE_CURRENT_LIST_DIR}/sanitizers/ignored.txt)
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
add_link_options(${sanitizers} -fuse-ld=lld-22)
# Clang 22 rejects the consteval format checks of fmt 9. Warnings are left to g++.
add_compile_options(${sanitizers} -fsanitize-ignorelist=${ignored} -gline-tables-only -w
                    -D_GLIBCXX_ASSERTIONS -DFMT_CONSTEVAL=)

# The ordinary build has these.
set(HALFBYTE_GPU_COMPILER OFF CACHE FILEPATH "")

function(halfbyte_compiled_targets folder result)
    set(found "")
    get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
    foreach(target ${targets})
        get_target_property(type ${target} TYPE)
        if(type MATCHES "EXECUTABLE|STATIC|OBJECT")
            list(APPEND found ${target})
        endif()
    endforeach()
    get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
    foreach(child ${children})
        halfbyte_compiled_targets(${child} below)
        list(APPEND found ${below})
    endforeach()
    set(${result} ${found} PARENT_SCOPE)
endfunction()

# Only the numeric code is optimised. The rest shares one compiled copy of its libraries, which
# halves its compile time.
function(halfbyte_lay_out_sanitized_build)
    set(header ${PROJECT_SOURCE_DIR}/cmake/common_code.hpp)
    set(common ${PROJECT_BINARY_DIR}/common_code)
    set(small_code -O0 -fsanitize-address-outline-instrumentation
                   -fsanitize-address-use-after-return=never)
    get_directory_property(options COMPILE_OPTIONS)
    set(compile ${CMAKE_CXX_COMPILER} -std=c++20 ${options} ${small_code})
    add_custom_command(
        OUTPUT ${common}.pch
        COMMAND ${compile} -DFMT_SHARED -fpch-instantiate-templates -fpch-codegen ${header}
                -MD -MF ${common}.d -o ${common}.pch
        DEPFILE ${common}.d
        VERBATIM)
    add_custom_command(OUTPUT ${common}.o
                       COMMAND ${compile} -ffunction-sections -c ${common}.pch -o ${common}.o
                       DEPENDS ${common}.pch VERBATIM)

    halfbyte_compiled_targets(${PROJECT_SOURCE_DIR} targets)
    add_custom_target(common_header DEPENDS ${common}.pch)
    find_package(fmt REQUIRED)
    find_package(GTest REQUIRED)
    add_library(common_code STATIC ${common}.o)
    add_dependencies(common_code common_header)
    set_target_properties(common_code PROPERTIES LINKER_LANGUAGE CXX)
    target_link_libraries(common_code PRIVATE GTest::gmock fmt::fmt)
    # Some of its unused functions call what the installed libraries do not export.
    target_link_options(common_code INTERFACE -Wl,--gc-sections)
    add_library(sanitizer_defaults OBJECT cmake/sanitizers/defaults.cpp)

    # The kernels are written once. AVX2's copy is watched, and the others compile far sooner without.
    file(GLOB kernels src/device/cpu/kernels/avx512*.cpp src/device/cpu/kernels/sse2.cpp)
    set_source_files_properties(${kernels} TARGET_DIRECTORY hb_cpu
                                PROPERTIES COMPILE_FLAGS -fno-sanitize=all)
    set_target_properties(halfbyte-bench halfbyte-library PROPERTIES EXCLUDE_FROM_ALL ON)

    foreach(target ${targets})
        get_target_property(type ${target} TYPE)
        if(type STREQUAL "EXECUTABLE")
            target_link_libraries(${target} PRIVATE common_code sanitizer_defaults)
        endif()
        if(target MATCHES "^hb_(cpu|host|reference|encode|quantize|emulated_.*)$")
            target_compile_options(${target} PRIVATE -O1)
        else()
            target_compile_options(${target} PRIVATE ${small_code} -include-pch ${common}.pch)
            add_dependencies(${target} common_header)
        endif()
    endforeach()
endfunction()

function(halfbyte_lay_out_fuzzed_build)
    foreach(part base checkpoint text scheduler grammar runtime server)
        target_compile_options(hb_${part} PRIVATE -O1)
    endforeach()
    foreach(part checkpoint text grammar runtime server)
        target_compile_options(hb_${part} PRIVATE -fsanitize=fuzzer-no-link
                                                  -fsanitize-coverage-ignorelist=${ignored})
    endforeach()
    # No fuzzer opens a socket.
    set_source_files_properties(src/server/http/http.cpp TARGET_DIRECTORY hb_server
                                PROPERTIES COMPILE_OPTIONS "-O0;-fno-sanitize=all")
endfunction()

if(CMAKE_BUILD_TYPE STREQUAL "Fuzzed")
    cmake_language(DEFER CALL halfbyte_lay_out_fuzzed_build)
else()
    cmake_language(DEFER CALL halfbyte_lay_out_sanitized_build)
endif()
