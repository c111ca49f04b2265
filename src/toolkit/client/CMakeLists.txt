find_package(CURL REQUIRED)

halfbyte_library(client USES hb_text CURL::libcurl)
