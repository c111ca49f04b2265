function(gpu_test name)
    cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
    add_executable(${name}_test ${arg_SOURCES})
    target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(${name}_test PRIVATE ${arg_USES} GTest::gmock_main)
    add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

add_compile_options(-O0)
add_library(gpu_op_tests OBJECT ops_test.cpp)
target_include_directories(gpu_op_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(gpu_op_tests PRIVATE hb_gpu)

gpu_test(gpu_ops SOURCES $<TARGET_OBJECTS:gpu_op_tests> emulator_test.cpp large_offsets_test.cpp
         indexer_test.cpp recurrence_test.cpp
         sliced_sampling_test.cpp
         hopper_test.cpp USES hb_distributed hb_gpu)
target_compile_options(gpu_ops_test PRIVATE -Wno-unknown-pragmas)  # it includes device code
gpu_test(gpu SOURCES model_test.cpp replay_test.cpp stand_in.cpp start_test.cpp timing_test.cpp
                     vendor_test.cpp wrong_kernel_test.cpp
         USES hb_profile hb_runtime hb_selftest hb_synth)

# The rest would only repeat the ordinary build.
if(HALFBYTE_SANITIZED)
    return()
endif()

gpu_test(gpu_waits SOURCES waits_test.cpp USES hb_gpu)

# The op cases again. The linker takes these kernels, and so leaves the library's own.
halfbyte_emulated_kernels(gpu_sanitized -Og -fsanitize=address)
set_target_properties(${gpu_sanitized_targets} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # for lint
gpu_test(gpu_sanitized SOURCES $<TARGET_OBJECTS:gpu_op_tests> ${gpu_sanitized_objects} USES hb_gpu)
target_link_options(gpu_sanitized_test PRIVATE -fsanitize=address)
set_tests_properties(gpu_sanitized PROPERTIES ENVIRONMENT
                     "GTEST_FILTER=*StayInsideTheirMemory*;ASAN_OPTIONS=detect_leaks=0")

# Each vendor's header is compared with our declarations where it is installed.
find_path(CUDA_HEADERS cuda.h PATHS /usr/local/cuda/include)
gpu_test(gpu_headers SOURCES cuda_header_test.cpp hip_header_test.cpp USES hb_gpu)
set_target_properties(gpu_headers_test PROPERTIES UNITY_BUILD OFF)  # the two headers clash
if(CUDA_HEADERS)
    target_include_directories(gpu_headers_test SYSTEM PRIVATE ${CUDA_HEADERS})
    target_compile_definitions(gpu_headers_test PRIVATE HALFBYTE_CUDA_FOLDER="${CUDA_HEADERS}/..")
endif()

find_program(PYTHON python3)
if(PYTHON)
    add_test(NAME gpu_limits COMMAND ${PYTHON} -B -m unittest tests/device/gpu/limits_test.py
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
if(PYTHON AND HALFBYTE_GPU_COMPILER AND HALFBYTE_GPU_LINKER)
    add_test(NAME gpu_code_objects COMMAND ${PYTHON} -B -m tools.gpu_kernels ${PROJECT_BINARY_DIR}/gpu
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
