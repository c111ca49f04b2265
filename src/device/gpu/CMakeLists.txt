include(${PROJECT_SOURCE_DIR}/cmake/gpu.cmake)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)

halfbyte_emulated_kernels(hb_emulated)
halfbyte_code_objects(${CMAKE_CURRENT_BINARY_DIR}/code_objects.cpp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp emulator/*.cpp vendors/*.cpp)
list(FILTER sources EXCLUDE REGEX "/bodies.cpp$")
add_library(hb_gpu STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/code_objects.cpp
                          ${hb_emulated_objects})
target_link_libraries(hb_gpu PUBLIC hb_check hb_reference
                             PRIVATE Boost::context PkgConfig::ZSTD ${CMAKE_DL_LIBS})
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/code_objects.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
