halfbyte_test(plan USES hb_plan hb_report hb_tune)
