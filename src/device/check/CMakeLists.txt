halfbyte_library(check USES hb_device)

# It only makes inputs, and optimising it would cost more time than it saves.
target_compile_options(hb_check PRIVATE -Og)
