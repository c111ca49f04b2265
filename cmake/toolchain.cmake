set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    set(HALFBYTE_ARM ON)
    # As on x86, so that text is handled alike. The note is about mixing in code from g++ 9.
    add_compile_options(-fsigned-char -Wno-psabi)
elseif(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    message(FATAL_ERROR "halfbyte has kernels for x86_64 and aarch64, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()

# Most of a file's compile time goes to the headers and templates that its neighbours also use. So
# they are compiled together, and private names must be unique within a folder.
option(CMAKE_UNITY_BUILD "Compile the files of a folder together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
add_compile_options(-Wno-subobject-linkage)  # g++ takes such a file for a header

find_program(CCACHE ccache)
if(CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER
        ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# A compiler that fuses a*b+c in one loop and not in its twin would break the same-bits promise.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

if(CMAKE_BUILD_TYPE MATCHES "^(Sanitized|Fuzzed)$")
    set(HALFBYTE_SANITIZED ON)
    include(${CMAKE_CURRENT_LIST_DIR}/sanitizers.cmake)
endif()
