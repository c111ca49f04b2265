halfbyte_test(cli USES hb_text hb_test_client)
add_dependencies(cli_test halfbyte)
target_compile_definitions(cli_test PRIVATE HALFBYTE_PROGRAM="$<TARGET_FILE:halfbyte>")
