halfbyte_library(cases USES hb_ops)

# It only makes inputs, and optimising it would cost more time than it saves.
target_compile_options(hb_cases PRIVATE -Og)
