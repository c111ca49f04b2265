find_package(absl REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

halfbyte_library(common USES hb_model absl::strings absl::time ${CSV_LIBRARY})
