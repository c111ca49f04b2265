halfbyte_test(report USES hb_report)
