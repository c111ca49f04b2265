halfbyte_library(encode USES hb_base)

# Plain loops that the compiler vectorises. These flags change no result.
set_source_files_properties(encoders.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
