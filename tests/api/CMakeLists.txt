halfbyte_test(api USES halfbyte::halfbyte hb_test_client)
target_sources(api_test PRIVATE ../cli/program.cpp)
add_dependencies(api_test halfbyte)
target_compile_definitions(api_test PRIVATE HALFBYTE_PROGRAM="$<TARGET_FILE:halfbyte>")

add_test(NAME install
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${PROJECT_BINARY_DIR} ${PROJECT_VERSION}
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(install PROPERTIES ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})

# That test builds the example. This only gives clang-tidy its flags.
add_library(example_for_lint OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/ask.cpp)
target_link_libraries(example_for_lint PRIVATE halfbyte::halfbyte)
