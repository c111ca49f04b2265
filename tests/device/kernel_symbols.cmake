# A function that an extension's file shares with other files could run on a CPU that lacks it.
list(FILTER OBJECTS INCLUDE REGEX "/kernels/(avx|neon_)")
if(NOT OBJECTS)
    message(FATAL_ERROR "found no extension's object files")
endif()

execute_process(COMMAND ${NM} --demangle --defined-only ${OBJECTS} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]*| t _GLOBAL__sub_I[^\n]*" shared "${symbols}")
if(shared)
    message(FATAL_ERROR "an extension can be reached without the kernel table: ${shared}")
endif()
