set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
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

find_program(CCACHE ccache)
if(CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER
        ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# A compiler that fuses a*b+c in one loop and not in its twin would break the same-bits promise.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
