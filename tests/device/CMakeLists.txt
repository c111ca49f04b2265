add_subdirectory(emulation)
add_subdirectory(gpu)

halfbyte_test(device USES hb_check hb_cpu hb_reference hb_emulation)

add_test(NAME kernel_symbols
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:hb_cpu>" -P
                 ${CMAKE_CURRENT_SOURCE_DIR}/kernel_symbols.cmake)
