find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)

halfbyte_library(base USES fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
