#include "text/utf8.h"

#include <gtest/gtest.h>
#include <utf8proc.h>

#include <array>
#include <random>

namespace halfbyte {
namespace {

TEST(Utf8, ReplacesBrokenSequencesAsPythonDoes) {
    EXPECT_EQ(to_valid_utf8("aé€😀"), "aé€😀");
    EXPECT_EQ(to_valid_utf8("\x80z"), "\uFFFDz");
    EXPECT_EQ(to_valid_utf8("\xF0\x9F\x98z"), "\uFFFDz");
    EXPECT_EQ(to_valid_utf8("z\xE2\x82"), "z\uFFFD");
    EXPECT_EQ(to_valid_utf8("\xC0\xAF"), "\uFFFD\uFFFD");
    EXPECT_EQ(to_valid_utf8("\xE0\x80\xAF"), "\uFFFD\uFFFD\uFFFD");
    EXPECT_EQ(to_valid_utf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");
    EXPECT_EQ(to_valid_utf8("\xF4\x90\x80\x80"), "\uFFFD\uFFFD\uFFFD\uFFFD");
}

TEST(Utf8, FindsTheFirstBrokenSequence) {
    EXPECT_EQ(find_invalid_utf8("é\uFFFD"), std::nullopt);
    EXPECT_EQ(find_invalid_utf8("é\xFF\xFF"), 2U);
    EXPECT_EQ(find_invalid_utf8("a\xE2\x82"), 1U);
}

TEST(Utf8, WritesAndReadsCharactersAsUtf8procDoes) {
    for (const char32_t code : {0x1, 0x7F, 0x80, 0x7FF, 0x800, 0xFFFF, 0x10000, 0x10FFFF}) {
        std::array<utf8proc_uint8_t, 4> bytes{};
        const auto size = utf8proc_encode_char(static_cast<int>(code), bytes.data());
        std::string text;
        append_utf8(text, code);

        EXPECT_EQ(text, std::string(bytes.begin(), bytes.begin() + size));
        EXPECT_EQ(first_char(text + "z").code, code);
        EXPECT_EQ(last_char("z" + text).code, code);
        EXPECT_EQ(last_char("z" + text).size, text.size());
    }
}

TEST(Utf8Stream, HoldsBackOnlyAnUnfinishedCharacter) {
    Utf8Stream stream;
    EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
    EXPECT_EQ(stream.push("\x98"), "");
    EXPECT_EQ(stream.push("\x80\xFF\xC3"), "😀\uFFFD");
    EXPECT_EQ(stream.finish(), "\uFFFD");
    EXPECT_EQ(stream.finish(), "");
}

TEST(Utf8Stream, GivesTheSameTextHoweverTheBytesAreCut) {
    const std::string_view alphabet = "z\x80\x90\xA0\xBF\xC3\xE0\xE2\xED\xF0\xF4\xFF";
    std::mt19937 random(1);
    for (int round = 0; round < 500; ++round) {
        Utf8Stream stream;
        std::string bytes;
        std::string streamed;
        for (int pushes = 0; pushes < 8; ++pushes) {
            std::string piece(random() % 4, ' ');
            for (char& byte : piece) {
                byte = alphabet[random() % alphabet.size()];
            }
            bytes += piece;
            streamed += stream.push(piece);
        }
        streamed += stream.finish();
        ASSERT_EQ(streamed, to_valid_utf8(bytes));
        ASSERT_EQ(find_invalid_utf8(streamed), std::nullopt);
    }
}

}  // namespace
}  // namespace halfbyte
