halfbyte_library(quantize USES hb_cpu hb_model hb_text)

# Plain loops that the compiler vectorises. These flags change no result.
set_source_files_properties(encoders.cpp error_feedback.cpp input_moments.cpp
                            PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
