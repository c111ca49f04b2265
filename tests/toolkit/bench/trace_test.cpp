#include "toolkit/bench/trace.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>

#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte::bench {
namespace {

std::vector<TraceRow> read_saved(std::string_view bytes, std::optional<double> unit = {}) {
    const TempFolder folder;
    return read_trace(folder.write("trace.csv", bytes), unit);
}

std::vector<TraceRow> two_rows(std::string_view first, std::string_view second,
                               std::optional<double> unit = {}) {
    return read_saved(
        fmt::format("TIMESTAMP;ContextTokens;GeneratedTokens\n{};5;6\n{};7;8", first, second),
        unit);
}

TEST(Trace, ReadsAzureAsASpreadsheetSavesIt) {
    const std::vector<TraceRow> rows = {{0, 4808, 10}, {1.5, 31, 8}};
    for (const std::string_view bytes : {
             "TIMESTAMP,ContextTokens,GeneratedTokens\n"
             "2023-11-16 18:17:03.2500000,4808,10\n2023-11-16 18:17:04.7500000,31,8",
             "\xEF\xBB\xBFMy trace\r\n\r\nGenerated Tokens;timestamp;Context Tokens\r\n"
             "8;16.11.2023 18:17:04,75;31\r\n;;\r\n10;16.11.2023 18:17:03,25;4.808\r\n\r\n",
             "TIMESTAMP,ContextTokens,GeneratedTokens\n"
             "1700158623.25,\"4,808\",10.0\n1700158624.75,31,8.0\n",
         }) {
        EXPECT_EQ(read_saved(bytes), rows) << bytes;
    }
}

TEST(Trace, ReadsMooncakeAsLinesAnArrayOrATable) {
    const std::vector<TraceRow> rows = {{0, 600, 1, {0, 1}}, {0.25, 9, 2, {0}}};
    for (const std::string_view bytes : {
             "\xEF\xBB\xBF"
             R"({"timestamp": 500, "input_length": 600, "output_length": 1, "hash_ids": [0, 1]})"
             "\r\n\r\n"
             R"({"timestamp": 750, "input_length": 9, "output_length": 2, "hash_ids": [0]})",
             R"([{"hash_ids": [0, 1], "timestamp": 0, "input_length": 600, "output_length": 1},
                 {"hash_ids": [0], "timestamp": 250.0, "input_length": "9", "output_length": 2}])",
             "timestamp,input_length,output_length,hash_ids\n0,600,1,\"[0, 1]\"\n250,9,2,[0]\n",
         }) {
        EXPECT_EQ(read_saved(bytes), rows) << bytes;
    }
}

TEST(Trace, ReadsDatesInManySpellings) {
    for (const auto& [before, after] : std::vector<std::pair<std::string, std::string>>{
             {"2023-12-31T23:59:00Z", "2024-01-01T00:00:30Z"},
             {"2024-05-10 01:59:00+00:00", "2024-05-10 04:00:30.000 +0200"},
             {"2024/02/28 23:59:00", "2024/02/29 00:00:30"},
             {"11/16/2023 11:59:00 PM", "11/17/2023 12:00:30 AM"},
             {"30/11/23 23:59:00", "01/12/23 0:00:30"},
             {"01/02/2024 10:00:00", "01/02/2024 10:01:30"},
             {"01.02.2024 23:59:00", "02.02.2024 00:00:30"},
             {"Thu, 30 Nov 2023 23:59:00 GMT", "Fri, 01 Dec 2023 00:00:30 GMT"},
             {"November 30, 2023 11:59:00 am", "November 30, 2023 12:00:30 pm"},
             {"30-Nov-23 23:59:00", "1-Dec-23 00:00:30"},
             {"11/16/2023, 11:59:00\u202fPM", "11/17/2023, 12:00:30\u202fAM"},
             {"Nov 16, 2023 at 12:59 p.m.", "Nov 16, 2023 at 1:00:30 p.m."},
             {"12/02/2024 23:59", "13/02/2024 00:00:30"},
             {"2023-11-16 23:59:00 UTC", "2023-11-16 19:00:30 GMT-05:00"},
             {"20231116T23:59:00", "2023年11月17日 00:00:30"},
             {"16 Sept 2023, 23:59:00", "17-Sept-23 00:00:30"},
             {"November 1st, 2023 23:59:00", "Nov 2nd,2023 00:00:30"},
             {"16.11.2023. 23:59:00", "17.11.2023 г. 0:00:30"},
             {"Samstag, 18. November 2023 23:59:00", "19 nov. 2023 00:00:30"},
             {"2023-11-16-23:59:00", "11/17/2023 - 00:00:30"},
             {"2023-11-16 23:59:00 PM", "2023-11-17 00:00:30 A.M."},
             {"2023/11/16 上午 11:59:00", "2023/11/16 下午 12:00:30"},
             {"2023-11-16 오후 11:59:00", "2023-11-17 오전 12:00:30"},
             {"2023-11-16 10:59:00 GMT+1", "2023-11-16 15:30:30 utc+5:30"},
             {"1700158623000", "1700158713000"},
         }) {
        EXPECT_NEAR(two_rows(before, after).back().time, 90, 1e-6) << before;
    }
    EXPECT_NEAR(two_rows("45246,5", "45246,75", 86400).back().time, 6 * 3600, 1e-6);
}

TEST(Trace, RefusesWhatItWouldHaveToGuess) {
    const auto refuses = [](std::string_view first, std::string_view second,
                            std::initializer_list<std::string_view> words) {
        return fails_with([&] { two_rows(first, second); }, words);
    };
    EXPECT_TRUE(refuses("01/02/2024 23:59:00", "02/02/2024 00:00:30", {"line 3", "month first"}));
    EXPECT_TRUE(refuses("17:04.0", "17:05.5", {"line 2", "lacks its date"}));
    EXPECT_TRUE(refuses("2023-11-16", "2023-11-17", {"time of day"}));
    EXPECT_TRUE(refuses("2023-11-16 10:00:00", "2023-02-30 10:00:00", {"line 3", "not a date"}));
    EXPECT_TRUE(refuses("13/02/2024 10:00:00", "02/14/2024 10:00:00", {"line 3", "02/14/2024"}));
    EXPECT_TRUE(refuses("2023-11-16 10:00:00 PST", "2023-11-16 10:00:01 PST", {"line 2", "yyyy"}));
    EXPECT_TRUE(refuses("11/16 10:00:00", "11/16 10:00:01", {"line 2", "not a date"}));
    EXPECT_TRUE(refuses("0", "12", {"--trace-time-unit"}));
    EXPECT_TRUE(refuses("0", "1.234", {"line 3", "thousands or decimals"}));

    EXPECT_TRUE(fails_with([] { read_saved("timestamp,input_length,output_length\n0,-5,1"); },
                           {"trace.csv", "line 2", "input_length"}));
    EXPECT_TRUE(fails_with([] { read_saved("timestamp,tokens\n0,5"); }, {"ContextTokens"}));
}

TEST(Trace, ReadsThePublishedOnes) {
    const std::filesystem::path folder = "../shared/data/traces";
    if (!std::filesystem::exists(folder)) {
        GTEST_SKIP() << folder << " is not here";
    }
    const std::vector<TraceRow> mooncake =
        read_trace(folder / "mooncake_conversation_first3500.jsonl");
    double tokens = 0;
    for (const TraceRow& row : mooncake) {
        tokens += row.input_len;
    }
    EXPECT_EQ(std::lround(tokens / 3500), 13'523);

    const std::vector<TraceRow> azure = read_trace(folder / "AzureLLMInferenceTrace_code.csv");
    EXPECT_EQ(azure.size(), 8819U);
    EXPECT_NEAR(azure[1].time, 0.052, 1e-9);
}

}  // namespace
}  // namespace halfbyte::bench
