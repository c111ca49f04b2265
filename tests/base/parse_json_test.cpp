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
