halfbyte_library(device USES hb_base)

foreach(part host reference cpu check trace)
    add_subdirectory(${part})
endforeach()

# The cross build for Arm has none of the libraries that this needs.
if(NOT HALFBYTE_WITHOUT_GPU)
    add_subdirectory(gpu)
endif()
