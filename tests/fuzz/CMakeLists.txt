halfbyte_test(fuzz USES hb_scripted_model hb_server)

# The sanitized build has it too, without coverage, so that CI sees it link.
if(CMAKE_BUILD_TYPE MATCHES "^(Fuzzed|Sanitized)$")
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
    list(FILTER sources EXCLUDE REGEX "_test.cpp$")
    add_executable(halfbyte-fuzz ${sources})
    target_include_directories(halfbyte-fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_compile_definitions(halfbyte-fuzz PRIVATE HALFBYTE_FUZZING)
    target_compile_options(halfbyte-fuzz PRIVATE -O1)
    target_link_libraries(halfbyte-fuzz PRIVATE hb_scripted_model hb_server -fsanitize=fuzzer)
    set_target_properties(halfbyte-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
