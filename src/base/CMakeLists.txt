find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(UTF8PROC REQUIRED libutf8proc)

halfbyte_library(base USES fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
target_link_libraries(hb_base PRIVATE ${UTF8PROC_LINK_LIBRARIES})
