find_package(Boost 1.81 CONFIG REQUIRED)
# Its CMake package also demands an HTTP server and client, which the core does not use.
find_library(PROMETHEUS_CORE prometheus-cpp-core REQUIRED)

halfbyte_library(server USES hb_checkpoint hb_engine hb_grammar hb_text)
target_link_libraries(hb_server PRIVATE Boost::headers ${PROMETHEUS_CORE})

include(page/join.cmake)

# Beast is slow to compile, and this file seldom changes.
set_source_files_properties(http.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
