#include "toolkit/common/column.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace halfbyte {
namespace {

double number_in(std::string_view cell) {
    return read_numbers({"size", {{7, cell}}}, /*whole=*/false).front();
}

TEST(Numbers, ReadAsEachCountrySpellsThem) {
    for (const char* cell : {"1234.5", "1234,5", "+1,234.50", "1.234,50", "1'234.5", "1\u2019234.5",
                             "1\u00a0234,5", "1\u202f234,500", "1.2345E+03", "1,2345e3"}) {
        EXPECT_EQ(number_in(cell), 1234.5) << cell;
    }
    EXPECT_EQ(number_in("\u22120,125"), -0.125);
    EXPECT_EQ(number_in("1.234.567"), 1'234'567);
}

TEST(Numbers, WhatIsAmbiguousOrMistypedIsRefused) {
    for (const char* cell : {"1.234", "1,234"}) {
        EXPECT_TRUE(
            fails_with([&] { number_in(cell); }, {"line 7", cell, "thousands or decimals"}));
    }
    for (const char* cell : {"1,2,3", "12 34", "1234.567,8", "5 GB", "-", "nan", "1e999", "0x10"}) {
        EXPECT_TRUE(fails_with([&] { number_in(cell); }, {"line 7", cell, "not a number"}));
    }
}

}  // namespace
}  // namespace halfbyte
