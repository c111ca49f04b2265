halfbyte_library(cpu USES hb_host
                 X86_ONLY kernels_x86.cpp kernels/sse2.cpp kernels/avx*.cpp
                 ARM_ONLY kernels_arm.cpp kernels/neon*.cpp)

# Under ThreadSanitizer, watching the inner loops too would take minutes to compile and to run.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
    file(GLOB kernels kernels/*.cpp)
    set_source_files_properties(${kernels} PROPERTIES COMPILE_FLAGS -fno-sanitize=thread)
endif()

# Only these files may use more than baseline x86-64; kernels_x86.cpp picks among them at run time.
set(avx2 -mavx2 -mfma -mf16c)
set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
set_source_files_properties(kernels/sse2.cpp PROPERTIES COMPILE_OPTIONS "-O2")
set_source_files_properties(kernels/avx2.cpp PROPERTIES COMPILE_OPTIONS "-O2;${avx2}")
set_source_files_properties(kernels/avx512_vnni.cpp PROPERTIES COMPILE_OPTIONS "-O2;${avx512}")
set_source_files_properties(kernels/avx512_bf16.cpp
                            PROPERTIES COMPILE_OPTIONS "-O2;${avx512};-mavx512bf16")

# Likewise for Armv8.0. g++'s first scheduling pass moves loads so far up that the tiles spill.
set(neon -O2 $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set(dotprod -march=armv8.2-a+dotprod)
set_source_files_properties(kernels/neon.cpp PROPERTIES COMPILE_OPTIONS "${neon}")
set_source_files_properties(kernels/neon_dotprod.cpp
                            PROPERTIES COMPILE_OPTIONS "${neon};${dotprod}")
set_source_files_properties(kernels/neon_i8mm.cpp
                            PROPERTIES COMPILE_OPTIONS "${neon};${dotprod}+i8mm+bf16")
