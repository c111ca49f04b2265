if(HALFBYTE_ARM OR HALFBYTE_SANITIZED)
    add_library(hb_emulation STATIC no_emulation.cpp)
else()
    add_library(hb_emulation STATIC emulated_avx512.cpp)
endif()
target_include_directories(hb_emulation PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(hb_emulation PUBLIC hb_cpu)
# Wide vectors cross only calls inside this file, so their calling convention does not matter.
target_compile_options(hb_emulation PRIVATE -O1 -Wno-psabi)
