halfbyte_library(quantize USES hb_common hb_cpu hb_engine hb_text)

# Plain loops that the compiler vectorises. These flags change no result.
set_source_files_properties(error_feedback.cpp hessian.cpp
                            PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
