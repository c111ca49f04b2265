find_package(ZLIB REQUIRED)

halfbyte_test(quantize USES hb_quantize hb_engine hb_eval hb_reference ZLIB::ZLIB)
