find_package(Boost 1.81 CONFIG REQUIRED)

halfbyte_library(engine USES hb_distributed hb_model hb_scheduler hb_trace)
target_link_libraries(hb_engine PRIVATE Boost::headers)
