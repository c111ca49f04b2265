add_library(hb_test_client STATIC client.cpp)
target_include_directories(hb_test_client PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(hb_test_client PUBLIC hb_base)
target_compile_options(hb_test_client PRIVATE -O0)
