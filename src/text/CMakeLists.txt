find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

halfbyte_library(text USES hb_base PkgConfig::PCRE2 PkgConfig::UTF8PROC)

add_subdirectory(grammar)
