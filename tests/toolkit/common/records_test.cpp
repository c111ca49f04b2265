#include "toolkit/common/records.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

using Strings = std::vector<std::string>;

class Records : public testing::Test {
protected:
    Strings values(const std::string& name, std::string_view bytes) {
        Strings all;
        for (const Record& record : read_records(folder.write(name, bytes), {"Ask", "The End"})) {
            all.insert(all.end(), record.values.begin(), record.values.end());
        }
        return all;
    }

    testing::AssertionResult refuses(const std::string& name, std::string_view bytes,
                                     std::string_view cause) {
        return fails_with([&] { values(name, bytes); }, {name, cause});
    }

    TempFolder folder;
    const Strings expected = {"a, \"b\"\nc}", "1", "é", "2"};
};

TEST_F(Records, CsvReadsAsSpreadsheetsSaveIt) {
    for (const std::string_view csv : {
             "Ask,The End\n\"a, \"\"b\"\"\nc}\",1\né,2\n",
             "\xEF\xBB\xBF"
             "ASK;the_end\r\n\"a, \"\"b\"\"\r\nc}\";1\r\n\r\n;\r\né;2",
             "Ask, 12\" list\n\nid\tThe End \tAsk\t\n7\t1\t \"a, \"\"b\"\"\nc}\"\t\n8\t2\t é \t\n",
             "sep=;\nAsk;The End\n\"a, \"\"b\"\"\nc}\";1\nAsk;The End\né;2\n",
         }) {
        EXPECT_EQ(values("a.csv", csv), expected) << csv;
    }
}

TEST_F(Records, JsonReadsAsLinesOrAsAnArray) {
    const std::string first = R"({"ask": "a, \"b\"\r\nc}", "the end": 1})";
    const std::string second = "{\"The End\": \" 2\",\n \"x\": {}, \"ASK\": \"e\\u0301\"}";
    EXPECT_EQ(values("a.jsonl", first + "\r\n \r\n" + second), expected);
    EXPECT_EQ(values("a.jsonl", "\uFEFF" + first + "\n\uFEFF" + second), expected);
    EXPECT_EQ(values("a.JSONL", "A title\n```json\n" + first + "\n" + second + "\n```"), expected);
    EXPECT_EQ(values("a", "[\n" + first + ",\n" + second + ",\n]\n"), expected);
}

TEST_F(Records, AnAccentDoesNotJoinAJsonEscape) {
    EXPECT_EQ(values("a.jsonl", "{\"ask\": \"a\\n\u0303\", \"the end\": 1}"),
              (Strings{"a\n\u0303", "1"}));
    EXPECT_EQ(values("a.csv", "Ask,The End\nn\u0303,1"), (Strings{"ñ", "1"}));
}

TEST_F(Records, ADamagedRecordIsNamedByItsLine) {
    EXPECT_TRUE(refuses("a.csv", "Ask,End\na,1\n", "no column named \"The End\""));
    EXPECT_TRUE(refuses("a.csv", "Ask,ask,The End\na,b,1\n", "more than one column"));
    EXPECT_TRUE(refuses("a.csv", "Ask,The End\n", "has no records"));
    EXPECT_TRUE(refuses("a.csv", "Ask,The End\n\"a\nb\",1\nc,d,2\n", "line 4 has 3 cells"));
    EXPECT_TRUE(refuses("a.csv", "Ask,The End\na\n", "line 2 has no value for \"The End\""));
    EXPECT_TRUE(refuses("a.csv", "Ask,The End\n\"a,1\nb,2\n", "line 2 is never closed"));

    const std::string good = "{\"ask\": \"a\", \"the end\": 1}\n";
    EXPECT_TRUE(refuses("a.jsonl", good + "{\"ask\": \"a\"}", "line 2 has no field"));
    EXPECT_TRUE(refuses("a.jsonl", good + "{\"ask\": \"a\n" + good, "line 2 is not valid JSON"));
    EXPECT_TRUE(refuses("a.jsonl", good + "{\"ask\": []}", "line 2 has a list"));
    EXPECT_TRUE(refuses("a.jsonl", good.substr(1) + good, "line 1 is not a JSON object"));
}

// What Python's csv module writes for Excel, in the encodings of Excel's own kinds of CSV.
TEST_F(Records, CellsKeepTheirSeparatorsAndSigns) {
    const Strings cells = {"Café; 5 €", "1,5", "\"Hi\"\tthere", "2"};
    EXPECT_EQ(
        values("a.csv", "Ask;The End\r\n\"Caf\xE9; 5 \x80\";1,5\r\n\"\"\"Hi\"\"\tthere\";2\r\n"),
        cells);
    EXPECT_EQ(
        values("a.csv",
               "\uFEFF\"Ask\",\"The End\"\r\"Café; 5 €\",\"1,5\"\r\"\"\"Hi\"\"\tthere\",\"2\"\r"),
        cells);
    EXPECT_EQ(
        values("a.txt", "Ask\t\tThe End\r\nCafé; 5 €\t\t1,5\r\n\"\"\"Hi\"\"\tthere\"\t\t2\r\n"),
        cells);
}

TEST_F(Records, ATableMayBeginWithAColumnThatHasNoName) {
    for (const char* table : {"\t\"Ask\"\n0\t\"a, b\"\n", "\tAsk\n0\ta, b\n"}) {
        EXPECT_EQ(read_records(folder.write("a.tsv", table), {"Ask"}).at(0).values,
                  Strings{"a, b"});
    }
}

TEST_F(Records, AStrayQuoteNeverJoinsRows) {
    EXPECT_EQ(values("a.csv", "\"Our\" list\nAsk,The End\n\"a\",12\" pipe\n3\" nail,\"b\" \n"),
              (Strings{"a", "12\" pipe", "3\" nail", "b"}));
    EXPECT_TRUE(refuses("a.csv", "Ask,The End\n\n\"Hi\" she said,1\n\"b\",2\n", "row at line 3"));
    EXPECT_TRUE(refuses("a.csv", "Ask,The End\n\"a,1\n\"b\",2\n", "row at line 2"));
}

TEST_F(Records, JsonMayBeHugeButNotTooDeep) {
    const std::string fields = R"("ask": "a", "the end": 1})";
    for (const int depth : {512, 500'000}) {
        const std::string list = std::string(depth, '[') + std::string(depth, ']');
        EXPECT_TRUE(
            refuses("a.json", fmt::format(R"({{"a": {}, {})", list, fields), "limit of 512"));
    }

    // A search for each new key would take many minutes.
    std::string keys = "{";
    for (int key = 0; key < 300'000; ++key) {
        keys += fmt::format(R"("{:07}":0,)", key);
    }
    EXPECT_EQ(values("a.json", keys + fields), (Strings{"a", "1"}));
}

}  // namespace
}  // namespace halfbyte
