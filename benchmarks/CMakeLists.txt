file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(halfbyte-bench ${sources})
target_link_libraries(halfbyte-bench PRIVATE hb_cli hb_grammar)
set_target_properties(halfbyte-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
