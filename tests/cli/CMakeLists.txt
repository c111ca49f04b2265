halfbyte_test(cli USES hb_cli hb_test_client)
set_tests_properties(cli PROPERTIES COST 1)  # started first, or it would run on alone at the end
add_dependencies(cli_test halfbyte)
target_compile_definitions(cli_test PRIVATE HALFBYTE_PROGRAM="$<TARGET_FILE:halfbyte>")

find_program(MPIRUN mpirun REQUIRED)
target_compile_definitions(cli_test PRIVATE MPIRUN="${MPIRUN}")

add_test(NAME two_hosts COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/two_hosts.sh $<TARGET_FILE:halfbyte>
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(two_hosts PROPERTIES SKIP_RETURN_CODE 77)
