halfbyte_test(schedule USES hb_schedule)
