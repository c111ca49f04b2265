# A function that an AVX file shares with other files could run on a CPU without AVX.
list(FILTER OBJECTS INCLUDE REGEX "/kernels/avx")
if(NOT OBJECTS)
    message(FATAL_ERROR "found no AVX object files")
endif()

execute_process(COMMAND ${NM} --demangle --defined-only ${OBJECTS} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]*| t _GLOBAL__sub_I[^\n]*" shared "${symbols}")
if(shared)
    message(FATAL_ERROR "AVX code can be reached without the kernel table: ${shared}")
endif()
