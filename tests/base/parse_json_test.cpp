#include "base/parse_json.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "base/user_files.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

/// The second member makes an object grow, and a builder that then copies the first recurses.
std::string object_of_depth(int depth) {
    return R"({"a": )" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + R"(, "b": 1})";
}

TEST(ParseJson, KeepsTheOrderOfKeysAndTheLastValueOfEach) {
    EXPECT_EQ(parse_json(R"({"b": 1, "a": [{}, -2, 0.5], "b": null})").dump(),
              R"({"b":null,"a":[{},-2,0.5]})");
    EXPECT_TRUE(try_parse_json("null").has_value());
    for (const char* wrong : {"", "1 2", "1e999", "// why\n1"}) {
        EXPECT_FALSE(try_parse_json(wrong).has_value()) << wrong;
    }
}

TEST(ParseJson, RefusesAnObjectWithTooManyMembers) {
    const JsonRules rules = {.max_members = 2};
    EXPECT_EQ(parse_json(R"({"a": [1, 2, 3], "b": {"c": 1, "d": 2}})", rules).size(), 2);
    EXPECT_TRUE(fails_with([&] { parse_json(R"([{"a": 1, "b": 2, "c": 3}])", rules); },
                           {"more than 2 members"}));
}

TEST(ParseJson, HandsOverTheEntriesOfAStreamAndKeepsTheRest) {
    std::string taken;
    const auto take = [&](const std::string& key, Json& entry) { taken += key + entry.dump(); };
    const Json rest = parse_json(
        R"({"t": {"x": 0}, "m": {"list": [[1, 2], [3], "s"], "t": {"a": {"b": 1}, "c": {}}, "z": 4}})",
        {.streams = {{{"m", "list"}, false, take}, {{"m", "t"}, true, take}}});
    EXPECT_EQ(taken, R"([1,2][3]"s"a{"b":1}c{})");
    EXPECT_EQ(rest.dump(), R"({"t":{"x":0},"m":{"list":[],"t":{},"z":4}})");
}

TEST(ParseJson, AnErrorInAStreamHasItsLineAndColumn) {
    const JsonRules rules = {.streams = {{{}, false, [](const std::string&, Json&) {}}}};
    EXPECT_TRUE(
        fails_with([&] { parse_json("[\n    1,\n    ?\n]", rules); }, {"line 3, column 5"}));
}

// The bracket in the comment hides the object's size, so it must grow.
TEST(ParseJson, TakesAHugeObjectOfUnknownSize) {
    constexpr int kKeys = 300'000;
    std::string text = "{ /* } */";
    for (int key = 0; key < kKeys; ++key) {
        text += fmt::format(R"("{0}":[{0}],)", key);
    }
    const Json object = parse_json(text + R"("1":"again"})", {.comments = true});
    EXPECT_EQ(object.size(), kKeys);
    EXPECT_EQ(object["0"], Json::array({0}));
    EXPECT_EQ(object["1"], "again");
}

TEST(ParseJson, EveryReaderOfFilesRefusesWhatIsTooDeep) {
    const TempFolder folder;
    EXPECT_EQ(read_user_json(folder.write("a.json", object_of_depth(512)))["b"], 1);
    for (const int depth : {513, 500'000}) {
        const std::filesystem::path file = folder.write("a.json", object_of_depth(depth));
        EXPECT_TRUE(fails_with([&] { read_user_json(file); }, {"a.json", "limit of 512"}));
        EXPECT_TRUE(fails_with([&] { read_json_file(file); }, {"a.json", "limit of 512"}));
    }
}

// A search for each new key would take many minutes.
TEST(ParseJson, EveryReaderOfFilesTakesAHugeObject) {
    constexpr int kKeys = 300'000;
    std::string text = "{";
    for (int key = 1; key < kKeys; ++key) {
        text += fmt::format(R"("{:07}":0,)", key);
    }
    const TempFolder folder;
    const std::filesystem::path file = folder.write("a.json", text + R"("last":"x"})");
    EXPECT_EQ(read_user_json(file).size(), kKeys);
    EXPECT_EQ(read_json_file(file).size(), kKeys);
}

}  // namespace
}  // namespace halfbyte
