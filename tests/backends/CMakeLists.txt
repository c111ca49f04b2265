halfbyte_test(backends USES hb_cases hb_cpu hb_reference hb_emulation)

add_test(NAME kernel_symbols
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:hb_cpu>" -P
                 ${CMAKE_CURRENT_SOURCE_DIR}/kernel_symbols.cmake)
