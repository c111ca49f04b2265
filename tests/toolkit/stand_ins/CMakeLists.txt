halfbyte_test(stand_ins USES hb_plan hb_synth)
# The linker prefers a test's copies of strings and JSON to the libraries', and these headers are large.
if(NOT HALFBYTE_SANITIZED)
    target_compile_options(stand_ins_test PRIVATE -O2)
endif()
