halfbyte_test(text USES hb_text)

add_subdirectory(grammar)
