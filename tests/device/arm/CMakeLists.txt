# A project of its own, which `make test-arm` cross-compiles and runs under QEMU. It holds only the
# back ends and their tests, so it needs no library built for Arm.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
project(halfbyte_on_arm LANGUAGES CXX)

get_filename_component(PROJECT_SOURCE_DIR ../../.. ABSOLUTE)
set(src ${PROJECT_SOURCE_DIR}/src)
set(tests ${PROJECT_SOURCE_DIR}/tests)
include(${PROJECT_SOURCE_DIR}/cmake/toolchain.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/targets.cmake)

# The kernels keep their own -O2. For the rest, it would cost more time than it saves.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

add_library(hb_base STATIC fmt_library.cpp ${src}/base/cgroups.cpp ${src}/base/error.cpp
                           ${src}/base/progress.cpp ${src}/base/stored_matrix.cpp
                           ${src}/base/suggest.cpp ${src}/base/system.cpp ${src}/base/terminal.cpp)
target_include_directories(hb_base PUBLIC ${src})
set(HALFBYTE_WITHOUT_GPU ON)
add_subdirectory(${src}/device device EXCLUDE_FROM_ALL)
add_subdirectory(${tests}/device/emulation emulation)

set(GTEST_SOURCES /usr/src/googletest/googletest CACHE PATH "GoogleTest's source folder")
add_library(gtest STATIC ${GTEST_SOURCES}/src/gtest-all.cc ${GTEST_SOURCES}/src/gtest_main.cc)
target_include_directories(gtest SYSTEM PUBLIC ${GTEST_SOURCES}/include PRIVATE ${GTEST_SOURCES})
target_compile_options(gtest PUBLIC -O0)

add_executable(device_test ${tests}/device/host_test.cpp ${tests}/device/ops_test.cpp)
target_link_libraries(device_test PRIVATE hb_check hb_cpu hb_reference hb_emulation gtest)

add_executable(list_kernels list_kernels.cpp)
target_link_libraries(list_kernels PRIVATE hb_cpu)

enable_testing()
set(ARM_ROOT /usr/aarch64-linux-gnu CACHE PATH "Where the cross compiler keeps its C library")

# A CPU must be offered exactly these sets, and runs the op cases with the first. QEMU stops at any
# instruction that the CPU lacks.
function(test_on cpu best)
    set(qemu qemu-aarch64 -L ${ARM_ROOT} -cpu ${cpu})
    string(JOIN " " offered ${best} ${ARGN})
    add_test(NAME ${best}_is_chosen COMMAND ${qemu} $<TARGET_FILE:list_kernels>)
    set_tests_properties(${best}_is_chosen PROPERTIES PASS_REGULAR_EXPRESSION "^${offered} \n$")

    string(REPLACE "-" "_" suffix ${best})
    add_test(NAME ${best}_ops COMMAND ${qemu} $<TARGET_FILE:device_test>
                                      --gtest_filter=*CpuOps*/${suffix}:Fp8Cache.*:Attend.*)
    set_tests_properties(${best}_ops PROPERTIES ENVIRONMENT HALFBYTE_SKIP_LARGE_CASES=1)
endfunction()

test_on(cortex-a72 neon)
test_on(neoverse-n1 neon-dotprod neon)
test_on(max,sve=off neon-i8mm neon-dotprod neon)

add_test(NAME kernel_symbols
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:hb_cpu>" -P
                 ${tests}/device/kernel_symbols.cmake)
