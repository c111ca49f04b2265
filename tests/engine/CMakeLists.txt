halfbyte_test(engine USES hb_engine)
