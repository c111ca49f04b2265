#include "text/grammar/rules_fixture.h"

namespace halfbyte {
namespace {

void expect_values(const std::string& schema, const std::vector<std::string>& good,
                   const std::vector<std::string>& bad) {
    tagged_vocabulary().expect(schema_rules(schema), good, bad);
}

TEST(Negation, OfScalars) {
    expect_values(R"({"not":{"enum":[null,true,"a",2]}})", {"false", R"("ab")", "1", "2.5", "[]"},
                  {"null", "true", R"("a")", "2", "2.0"});
    expect_values(R"({"type":"string","not":{"pattern":"^a","maxLength":2}})",
                  {R"("b")", R"("abc")"}, {R"("ab")"});
    expect_values(R"({"not":{"not":{"type":"null"}}})", {"null"}, {"1"});
}

TEST(Negation, OneOfTakesWhatMatchesJustOneBranch) {
    expect_values(R"({"oneOf":[{"type":"number","minimum":0},{"type":"integer"}]})", {"0.5", "-1"},
                  {"1", "1.0", "1.00000000000000001", "-0.5"});
    expect_values(
        R"({"properties":{"a":{},"b":{}},"oneOf":[{"required":["a"]},{"required":["b"]}]})",
        {R"({"a":1})", R"({"b":1})"}, {"{}", R"({"a":1,"b":1})"});
    expect_values(R"({"oneOf":[{"properties":{"a":{}},"additionalProperties":false},
                               {"properties":{"b":{}},"additionalProperties":false}]})",
                  {R"({"a":1})", R"({"b":1})"}, {"{}"});
    expect_values(R"({"type":"array","oneOf":[{"items":{"type":"null"}},{"items":{"const":1}}]})",
                  {"[null]", "[1,1]"}, {"[]", "[1,null]"});
}

TEST(Negation, Dependencies) {
    const std::string properties = R"({"properties":{"a":{},"b":{},"c":{}},)";
    for (const std::string keyword : {"dependencies", "dependentRequired"}) {
        expect_values(fmt::format(R"({}"{}":{{"a":["b"]}}}})", properties, keyword),
                      {"{}", R"({"b":1})", R"({"a":1,"c":1,"b":1})"}, {R"({"a":1,"c":1})"});
    }
    expect_values(properties + R"("dependentSchemas":{"a":{"properties":{"b":{"const":2}}}}})",
                  {R"({"b":1})", R"({"a":1,"b":2})"}, {R"({"b":1,"a":1})"});
}

TEST(Negation, Conditions) {
    expect_values(R"({"properties":{"is":{"enum":["cat","dog"]},"n":{"type":"integer"}},
                      "required":["is"],"if":{"properties":{"is":{"const":"cat"}}},
                      "then":{"required":["n"]},"else":{"properties":{"n":{"maximum":1}}}})",
                  {R"({"is":"cat","n":9})", R"({"is":"dog"})", R"({"n":1,"is":"dog"})"},
                  {R"({"is":"cat"})", R"({"is":"dog","n":9})"});
}

TEST(Negation, ConditionsOnOnePropertyDoNotMultiply) {
    std::string cases;
    for (int i = 0; i < 30; ++i) {
        cases += fmt::format(R"({0}{{"if":{{"properties":{{"is":{{"const":"k{1}"}}}}}},
                                     "then":{{"properties":{{"n":{{"const":{1}}}}}}}}})",
                             i == 0 ? "" : ",", i);
    }
    const std::string schema =
        R"({"properties":{"is":{"type":"string"}},"required":["is"],"allOf":[)" + cases + "]}";
    expect_values(schema, {R"({"is":"k7","n":7})", R"({"is":"other"})"}, {R"({"is":"k7","n":8})"});

    // A tool that is not strict has them passed over, but keeps the arguments that they declare.
    tagged_vocabulary().expect(
        {.tools = {.tools = {{"f", schema}}, .syntax = kQwenDialect.calls, .parallel = false}},
        {R"(<tool_call>{"name": "f", "arguments": {"is": "k7", "n": 8}}</tool_call>)"}, {});
}

TEST(Negation, OldDraftsIgnoreWhatStandsBesideAReference) {
    const std::string rest =
        R"("not":{"$ref":"#/definitions/n","minimum":5},"type":["integer","null"],
                                "definitions":{"n":{"type":"integer"}}})";
    expect_values("{" + rest, {"1", "null"}, {"5"});
    expect_values(R"({"$schema":"http://json-schema.org/draft-07/schema#",)" + rest, {"null"},
                  {"1"});
}

TEST(Negation, IsBounded) {
    std::string pairs;
    for (int i = 0; i < 20; ++i) {
        pairs += fmt::format(R"({0}"a{1}":["b{1}"])", i == 0 ? "" : ",", i);
    }
    EXPECT_TRUE(is_refused(schema_rules(R"({"dependentRequired":{)" + pairs + "}}"),
                           {"more than 4096 alternatives"}));
    EXPECT_TRUE(is_refused(schema_rules(R"({"not":{"$ref":"#"}})"), {"the schema"}));
}

}  // namespace
}  // namespace halfbyte
