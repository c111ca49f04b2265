# A program of its own, since it replaces operator new.
halfbyte_test(intake USES hb_scripted_model hb_server)
target_sources(intake_test PRIVATE ../../support/heap_watch.cpp)
