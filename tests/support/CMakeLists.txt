add_library(hb_test_client STATIC client.cpp)
target_include_directories(hb_test_client PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(hb_test_client PUBLIC hb_base)
target_compile_options(hb_test_client PRIVATE -O0)

add_library(hb_scripted_model STATIC scripted_model.cpp)
target_include_directories(hb_scripted_model PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(hb_scripted_model PUBLIC hb_runtime)
target_compile_options(hb_scripted_model PRIVATE -O0)
