halfbyte_test(server USES hb_scripted_model hb_server hb_test_client)

add_subdirectory(intake)
