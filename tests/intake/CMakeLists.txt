# A program of its own, since it replaces operator new.
halfbyte_test(intake USES hb_server)
target_sources(intake_test PRIVATE ../server/scripted_model.cpp ../support/heap_watch.cpp)
