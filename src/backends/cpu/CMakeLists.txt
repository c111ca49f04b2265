halfbyte_library(cpu USES hb_host)

# Only these files may use more than baseline x86-64; kernels.cpp picks among them at run time.
set(avx2 -mavx2 -mfma -mf16c)
set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
set_source_files_properties(kernels/sse2.cpp PROPERTIES COMPILE_OPTIONS "-O2")
set_source_files_properties(kernels/avx2.cpp PROPERTIES COMPILE_OPTIONS "-O2;${avx2}")
set_source_files_properties(kernels/avx512_vnni.cpp PROPERTIES COMPILE_OPTIONS "-O2;${avx512}")
set_source_files_properties(kernels/avx512_bf16.cpp
                            PROPERTIES COMPILE_OPTIONS "-O2;${avx512};-mavx512bf16")
