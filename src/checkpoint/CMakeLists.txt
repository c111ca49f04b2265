find_package(CURL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)

halfbyte_library(checkpoint USES hb_base CURL::libcurl PkgConfig::PCRE2)

add_subdirectory(encode)
