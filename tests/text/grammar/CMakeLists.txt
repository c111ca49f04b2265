halfbyte_test(grammar USES hb_grammar)
target_sources(grammar_test PRIVATE ../../support/heap_watch.cpp)
