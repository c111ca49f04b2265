set(scripted_model ${PROJECT_SOURCE_DIR}/tests/server/scripted_model.cpp)

halfbyte_test(fuzz USES hb_server)
target_sources(fuzz_test PRIVATE ${scripted_model})

# The sanitized build has it too, without coverage, so that CI sees it link.
if(CMAKE_BUILD_TYPE MATCHES "^(Fuzzed|Sanitized)$")
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
    list(FILTER sources EXCLUDE REGEX "_test.cpp$")
    add_executable(halfbyte-fuzz ${sources} ${scripted_model})
    target_include_directories(halfbyte-fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_compile_definitions(halfbyte-fuzz PRIVATE HALFBYTE_FUZZING)
    target_compile_options(halfbyte-fuzz PRIVATE -O1)
    target_link_libraries(halfbyte-fuzz PRIVATE hb_server -fsanitize=fuzzer)
    set_target_properties(halfbyte-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
