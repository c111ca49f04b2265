halfbyte_test(engine USES hb_engine hb_grammar hb_cpu hb_reference hb_emulation)
