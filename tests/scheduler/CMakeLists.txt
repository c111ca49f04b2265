halfbyte_test(scheduler USES hb_scheduler)
