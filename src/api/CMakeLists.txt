# Its users see the public header alone, so it cannot be a halfbyte_library.
add_library(hb_api STATIC model.cpp stream.cpp translate.cpp)
target_include_directories(hb_api PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(hb_api INTERFACE cxx_std_17)
target_compile_definitions(hb_api PRIVATE HALFBYTE_VERSION="${PROJECT_VERSION}")
target_link_libraries(hb_api PRIVATE hb_runtime)

add_library(halfbyte::halfbyte ALIAS hb_api)
