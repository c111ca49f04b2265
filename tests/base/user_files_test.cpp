#include "base/user_files.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

std::string utf16(std::u16string_view text, bool big_endian) {
    std::string bytes;
    for (const char16_t unit : text) {
        bytes += static_cast<char>(big_endian ? unit >> 8 : unit & 0xFF);
        bytes += static_cast<char>(big_endian ? unit & 0xFF : unit >> 8);
    }
    return bytes;
}

class UserFiles : public testing::Test {
protected:
    std::string text(std::string_view bytes) { return read_user_text(folder.write("a", bytes)); }

    testing::AssertionResult refuses(const std::string& name, std::string_view bytes,
                                     std::string_view cause) {
        return fails_with([&] { read_user_json(folder.write(name, bytes)); }, {name, cause});
    }

    TempFolder folder;
};

TEST_F(UserFiles, EveryEncodingAndLineEndGivesTheSameText) {
    EXPECT_EQ(text("\xEF\xBB\xBFthé\r\n€\r"), "thé\n€\n");
    EXPECT_EQ(text("the\u0301\n"), "thé\n");
    EXPECT_EQ(text("th\xE9 \x80"), "thé €");
    EXPECT_EQ(text("thé \xE2\x82"), "thé ");
    for (const bool big_endian : {false, true}) {
        EXPECT_EQ(text(utf16(u"\uFEFF语😀\r\n", big_endian)), "语😀\n");
        EXPECT_EQ(text(utf16(u"thé", big_endian)), "thé");
    }
    const std::string long_text(20'000, 'x');
    EXPECT_EQ(text(long_text + "é"), long_text + "é");
}

TEST_F(UserFiles, WhatIsNotTextIsRefused) {
    EXPECT_TRUE(refuses("a.csv", "é\nb\xFF!", "line 2 is not valid UTF-8"));
    EXPECT_TRUE(refuses("a.csv", std::string("ab\n\0c", 5), "line 2 has a zero byte"));
    EXPECT_TRUE(refuses("a.xlsx", "PK\x03\x04", "workbook"));
    EXPECT_TRUE(refuses("a.csv", " \r\n", "is empty"));
}

// Detectors that go by the frequency of letters misread these.
TEST_F(UserFiles, OneSignAboveAsciiIsEnough) {
    const std::string prose = "It is the last of the things that the children are waiting for: ";
    for (const auto& [windows, sign] :
         std::vector<std::pair<std::string, std::string>>{{"caf\xE9", "café"},
                                                          {"pi\xF1"
                                                           "ata",
                                                           "piñata"},
                                                          {"Jo\x92s", "Jo’s"},
                                                          {"5 \x80", "5 €"}}) {
        EXPECT_EQ(text(prose + sign), prose + sign);
        EXPECT_EQ(text(prose + windows), prose + sign);
    }
}

TEST_F(UserFiles, AnotherCodePageIsNotTakenForWindows1252) {
    EXPECT_TRUE(refuses("a", "\xC4\xE3\xBA\xC3\xCA\xC0\xBD\xE7", "save the file as UTF-8"));  // GBK
    EXPECT_TRUE(
        refuses("a", "\xCF\xF0\xE8\xE2\xE5\xF2", "save the file as UTF-8"));  // Windows-1251
    EXPECT_EQ(text("\xAB\xA0\xE9t\xE9\x97\x97\x97\x97\x97\x97"), "«\u00A0été——————");
}

}  // namespace
}  // namespace halfbyte
