find_package(Boost 1.81 CONFIG REQUIRED)
# Its CMake package also demands an HTTP server and client, which the core does not use.
find_library(PROMETHEUS_CORE prometheus-cpp-core REQUIRED)

halfbyte_library(server USES hb_runtime)
target_link_libraries(hb_server PRIVATE ${PROMETHEUS_CORE})

include(page/join.cmake)

# Beast and Asio are slow to compile, and their users seldom change, so those are a batch apart.
file(GLOB http_sources CONFIGURE_DEPENDS http/*.cpp)
add_library(hb_http OBJECT ${http_sources})
target_link_libraries(hb_http PRIVATE hb_base Boost::headers)

get_target_property(server_sources hb_server SOURCES)
list(REMOVE_ITEM server_sources ${http_sources})
set_property(TARGET hb_server PROPERTY SOURCES ${server_sources} $<TARGET_OBJECTS:hb_http>)
