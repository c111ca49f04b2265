halfbyte_test(profile USES hb_profile)
target_sources(profile_test PRIVATE ../../support/heap_watch.cpp)
