halfbyte_test(profile USES hb_profile)
