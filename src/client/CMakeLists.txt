find_package(CURL REQUIRED)

halfbyte_library(client USES hb_base CURL::libcurl)
