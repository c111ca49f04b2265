#include "text/grammar/rules_fixture.h"

namespace halfbyte {
namespace {

void expect_schema(const std::string& schema, const std::vector<std::string>& good,
                   const std::vector<std::string>& bad) {
    tagged_vocabulary().expect(schema_rules(schema), good, bad);
}

TEST(Schema, AnyObjectIsJsonWithBoundedWhitespace) {
    tagged_vocabulary().expect(
        {.answer = {AnswerRules::Form::json_object}},
        {"{}", R"({"a":[1,-2.5e-3,true,null,{"b":"é"}]})", "{\n    \"a\": [\n\t1\n  ]\n}"},
        {"[]", "1", " {}", "{} ", "{  }", "{\n\n}", "{\n" + std::string(33, ' ') + "}",
         R"({"a":1,})", R"({"a":[1,]})", R"({"a":01})", R"({"a":1.})", R"({"a":NaN})", "{a:1}",
         R"({"a":123456789012345678901})"});
}

TEST(Schema, StringsHaveOnlyValidEscapesAndCountCharacters) {
    expect_schema(
        R"({"type":"string"})", {R"("\"\\\/\b\f\n\r\t\u00e9\uD83E\udd80")", "\"🦀\""},
        {R"("\x")", R"("\u12")", R"("\ud83e")", R"("\udd80")", "\"a\nb\"", "\"<|user|>\""});
    expect_schema(R"({"type":"string","minLength":2,"maxLength":3})",
                  {R"("ab")", "\"é🦀中\"", R"("\n\ud83e\udd80\u0041")"},
                  {R"("a")", "\"🦀\"", R"("\ud83e\udd80")", R"("abcd")", R"(" the")"});
    expect_schema(R"({"maxLength":1000000})", {R"("ab")"}, {});
}

TEST(Schema, PatternsSearchAndMeetLengths) {
    expect_schema(R"({"pattern":"b+c"})", {R"("abbcd")", R"("\nbc")"}, {R"("ac")"});
    expect_schema(R"({"pattern":"^a\"\\\\$"})", {R"("a\"\\")"}, {R"("a"\")"});

    const OutputRules odd =
        schema_rules(R"({"pattern":"^(x|(abc)+)$","minLength":4,"maxLength":8})");
    tagged_vocabulary().expect(odd, {R"("abcabc")"}, {R"("abc")"});
    EXPECT_FALSE(tagged_vocabulary().after(odd, "\"x"));
    EXPECT_FALSE(tagged_vocabulary().after(odd, "\"abcabca"));
}

TEST(Schema, IntegerBoundsAreExact) {
    std::mt19937 random(1);
    for (int trial = 0; trial < 12; ++trial) {
        const int low = static_cast<int>(random() % 240) - 130;
        const int high = low + 8 + static_cast<int>(random() % 120);
        const int divisor = trial % 3 == 0 ? 7 : 1;
        const OutputRules rules = schema_rules(fmt::format(
            R"({{"type":"integer","exclusiveMinimum":{},"maximum":{}.5,"multipleOf":{}}})", low,
            high, divisor));
        for (int value = -135; value < 240; ++value) {
            const bool inside = value > low && value <= high - (high < 0 ? 1 : 0);
            ASSERT_EQ(tagged_vocabulary().accepts(rules, std::to_string(value)),
                      inside && value % divisor == 0)
                << rules.answer.source << " " << value;
        }
    }
    expect_schema(R"({"type":"integer","exclusiveMaximum":9223372036854775807})",
                  {"9223372036854775806", "-5"}, {"9223372036854775807", "1.5"});
    expect_schema(R"({"type":"integer","minimum":3,"exclusiveMinimum":true})", {"4"}, {"3"});
}

TEST(Schema, NumberBoundsHoldAfterRounding) {
    expect_schema(R"({"exclusiveMinimum":0.1,"maximum":2.25})", {"0.11", "1", "2.25", "2.250"},
                  {"0.1", "0.10000000000000001", "2.2501", "3", "-1", "1e1"});
    expect_schema(R"({"exclusiveMinimum":-1,"exclusiveMaximum":0})", {"-0.5"},
                  {"0", "-0", "-0.0", "-1", "-0.99999999999999999"});
    expect_schema(R"({"minimum":1e22})", {"1" + std::string(22, '0')}, {std::string(22, '9')});

    const OutputRules narrow =
        schema_rules(R"({"exclusiveMinimum":-1e-20,"exclusiveMaximum":3e-19})");
    for (unsigned seed = 0; seed < 100; ++seed) {
        const double value = std::stod(tagged_vocabulary().ramble(narrow, seed, 40).value());
        EXPECT_TRUE(value > -1e-20 && value < 3e-19) << value;
    }
}

TEST(Schema, ANumberWithBoundsMayHaveAnExponent) {
    const std::vector<std::string> numbers = {"-2e1",   "-2.5e-3", "-2.4e-03", "1e-5", "1.01E-5",
                                              "9.9e-6", "2.5e0",   "2.51e+0",  "1e1",  "3e99"};
    for (const std::string low : {"-2.5e-3", "0", "1e-5"}) {
        for (const std::string high : {"2.5", "10"}) {
            const OutputRules rules =
                schema_rules(fmt::format(R"({{"minimum":{},"exclusiveMaximum":{}}})", low, high));
            for (const std::string& number : numbers) {
                EXPECT_EQ(
                    tagged_vocabulary().accepts(rules, number),
                    std::stod(number) >= std::stod(low) && std::stod(number) < std::stod(high))
                    << rules.answer.source << " " << number;
            }
        }
    }
}

TEST(Schema, ANestedObjectThatDeclaresNothingIsAMap) {
    expect_schema(R"({"properties":{"env":{"type":"object","properties":{}}}})",
                  {R"({"env":{"A":"b"}})"}, {R"({"A":"b"})"});
}

TEST(Schema, Objects) {
    expect_schema(R"({"properties":{"a":{"type":"null"},"b":{"const":1},"c":{}},"required":["b"]})",
                  {R"({"b":1})", R"({"a":null, "b":1, "c":[]})"},
                  {"{}", R"({"a":null})", R"({"b":1,"b":1})", R"({"b":1,"d":1})", R"({,"b":1})"});
    expect_schema(
        R"({"properties":{"ab":{"type":"null"}},"additionalProperties":{"type":"integer"}})",
        {R"({"ab":null,"a":1,"abc":2})"}, {R"({"ab":1})", R"({"a\u0062":1})", R"({"x":""})"});
    expect_schema(R"({"propertyNames":{"enum":["x","y"]},"minProperties":1,"maxProperties":1})",
                  {R"({"y":1})"}, {"{}", R"({"z":1})", R"({"x":1,"y":1})"});
    expect_schema(R"({"patternProperties":{"^a":{"type":"integer"},"z$":{"minimum":5}}})",
                  {R"({"a":1,"az":5,"z":5.5})"}, {R"({"az":1})", R"({"az":5.5})", R"({"b":1})"});
}

TEST(Schema, OnlyRequiredPropertiesKeepTheirOrder) {
    expect_schema(R"({"properties":{"a":{},"b":{},"c":{},"d":{}},"required":["d","b"]})",
                  {R"({"b":1,"d":1,"c":1,"a":1})", R"({"c":1,"b":1,"a":1,"d":1})"},
                  {R"({"d":1,"b":1})", R"({"a":1,"b":1,"a":1,"d":1})", R"({"b":1,"c":1})"});
}

TEST(Schema, FreeNamesFollowTheRequiredOnes) {
    expect_schema(R"({"required":["a"]})", {R"({"a":1,"x":1})"}, {R"({"x":1,"a":1})"});
}

TEST(Schema, NoPropertyIsBegunThatLeavesNoRoom) {
    const TestVocabulary& words = tagged_vocabulary();
    const OutputRules rules =
        schema_rules(R"({"properties":{"a":{},"b":{},"c":{}},"required":["c"],"maxProperties":2})");
    EXPECT_TRUE(words.after(rules, R"({"a":1,"c)"));
    EXPECT_FALSE(words.after(rules, R"({"a":1,"b)"));
    EXPECT_FALSE(words.after(rules, R"({"a":1,"c":1,)"));
    EXPECT_FALSE(
        words.after(schema_rules(R"({"properties":{"a":{},"b":{}}})"), R"({"b":1,"a":1,)"));
    EXPECT_TRUE(is_refused(
        schema_rules(R"({"properties":{"a":{}},"additionalProperties":false,"minProperties":2})"),
        {"nothing can satisfy"}));
}

TEST(Schema, ManyPatternsForNames) {
    expect_schema(R"({"patternProperties":{"^a":{"const":1},"^b":{"const":2},"^c":{"const":3},
                      "^d":{"const":4},"^e":{"const":5},"z$":{"minimum":5}}})",
                  {R"({"ez":5,"a":1,"z":9})"}, {R"({"az":1})", R"({"e":4})"});
}

TEST(Schema, Arrays) {
    expect_schema(R"({"items":{"type":"boolean"},"minItems":1,"maxItems":2})",
                  {"[true]", "[true, false]"}, {"[]", "[1]", "[true,true,true]"});
    expect_schema(R"({"prefixItems":[{"const":1},{"const":2}],"items":false})", {"[1]", "[1,2]"},
                  {"[2]", "[1,2,3]"});
    expect_schema(R"({"items":[{"const":1}],"additionalItems":{"const":2}})", {"[1,2,2]"},
                  {"[1,1]"});
    expect_schema(R"({"items":{"enum":["a","b",1,1.0]},"uniqueItems":true,"minItems":2})",
                  {R"(["b",1,"a"])"}, {R"(["a"])", R"(["a","a"])", "[1,1.0]"});
}

TEST(Schema, UniqueItemsDifferInValueNotInSpelling) {
    expect_schema(R"({"uniqueItems":true})",
                  {"[]", R"(["ab","a","abc","a,\"]"])", R"([1,10,true,"1",[1],[1,1]])",
                   R"([{"a":1,"b":2},{"a":2,"b":1}])"},
                  {R"(["a","b","a"])", R"(["é","\u00e9"])", "[1, 1.0 ]", "[null,null]", "[[],[]]",
                   R"([{"a":1,"b":2},{"b":2, "a":1}])"});
    expect_schema(R"({"uniqueItems":true,"items":{"uniqueItems":true}})", {"[[1,2],[2,1],[],[1]]"},
                  {"[[1,2],[1,2]]", "[[1],[2,2]]"});
    expect_schema(R"({"items":{"uniqueItems":true}})", {"[[1],[1]]"}, {});
}

TEST(Schema, NoItemIsBegunThatMustRepeat) {
    const TestVocabulary& words = tagged_vocabulary();
    const OutputRules rules = schema_rules(R"({"uniqueItems":true,"items":{"required":["k"],
        "properties":{"k":{"pattern":"^(ax|by)$"}}}})");
    EXPECT_TRUE(words.after(rules, R"([{"k":"ax"},{"k":"b)"));
    EXPECT_FALSE(words.after(rules, R"([{"k":"ax"},{"k":"a)"));
    EXPECT_FALSE(words.after(rules, R"([{"k":"ax"},{"k":"by"},)"));
    EXPECT_TRUE(
        is_refused(schema_rules(R"({"uniqueItems":true,"items":{"enum":[1,2]},"minItems":3})"),
                   {"nothing can satisfy"}));
}

TEST(Schema, ReferencesRecurse) {
    expect_schema(R"({"$ref":"#/$defs/a~1b%20c","$defs":{"a/b c":{"type":"array",
                      "items":{"anyOf":[{"$ref":"#"},{"type":"null"}]}}}})",
                  {"[[[null],[]],null]", std::string(200, '[') + std::string(200, ']')},
                  {"[[1]]", "[[]", "[]]"});
}

TEST(Schema, AmbiguityDoesNotMultiplyStacks) {
    std::string opened;
    std::string closed;
    for (int depth = 0; depth < 80; ++depth) {
        opened += "[";
        closed += depth % 3 == 0 ? ",1]" : ",2]";
    }
    expect_schema(R"({"anyOf":[{"type":"null"},
                      {"prefixItems":[{"$ref":"#"},{"const":1}],"items":false},
                      {"prefixItems":[{"$ref":"#"},{"const":2}],"items":false}]})",
                  {opened + "null" + closed}, {opened + "null,3]"});
}

TEST(Schema, Combinations) {
    expect_schema(R"({"allOf":[{"properties":{"a":{"minimum":2}},"required":["a"]},
                               {"properties":{"a":{"type":"integer","maximum":3},"b":{}}}]})",
                  {R"({"a":3,"b":0})"}, {"{}", R"({"a":1})", R"({"a":4})", R"({"a":2.5})"});
    expect_schema(R"({"type":"string","maxLength":2,"enum":["a","long",1]})", {R"("a")"},
                  {R"("long")", "1"});
    expect_schema(R"({"anyOf":[{"not":{}},{"const":{"a":[1]}}]})", {R"({"a":[1]})"}, {"1"});
    expect_schema(R"({"oneOf":[{"type":"null"},
        {"type":"object","properties":{"is":{"const":"cat"},"n":{}},"required":["is"]},
        {"type":"object","properties":{"is":{"const":"dog"}},"required":["is"]}]})",
                  {"null", R"({"is":"cat","n":9})", R"({"is":"dog"})"}, {R"({"is":"dog","n":9})"});
}

TEST(Schema, ImpossiblePartsAreNeverBegun) {
    const OutputRules rules = schema_rules(R"({"properties":{
        "a":{"type":"integer","minimum":0.2,"maximum":0.8},"b":{"$ref":"#/$defs/endless"},"c":{}},
        "$defs":{"endless":{"type":"array","items":{"$ref":"#/$defs/endless"},"minItems":1}}})");
    EXPECT_FALSE(tagged_vocabulary().after(rules, "{\"a"));
    EXPECT_FALSE(tagged_vocabulary().after(rules, "{\"b"));
    EXPECT_FALSE(tagged_vocabulary().after(rules, "{\"c\":1,"));
    EXPECT_TRUE(is_refused(schema_rules(R"({"type":"string","minLength":3,"maxLength":2})"),
                           {"nothing can satisfy the schema"}));
}

TEST(Schema, AnnotationsAreIgnored) {
    expect_schema(R"({"$schema":"x","title":"T","default":{"if":1},"x-mine":1,"examples":[],
                      "properties":{"if":{"description":"d","type":"null"}}})",
                  {R"({"if":null})"}, {});
}

TEST(Schema, RefusalsNameTheKeywordAndItsPlace) {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"contains", R"("contains":{})"},
        {"not", R"("type":"string","not":{"format":"date"})"},
        {"uniqueItems", R"("uniqueItems":true,"prefixItems":[{},{"const":1}],"minItems":2)"},
        {"multipleOf", R"("multipleOf":0.01)"},
        {"minProperties", R"("minProperties":2)"},
        {"oneOf", R"("type":"integer","oneOf":[{"multipleOf":2},{"multipleOf":3}])"},
        {"pattern", R"("pattern":"(a)\\1")"},
        {"type", R"("type":"text")"},
        {"maxLength", R"("maxLength":-1)"},
        {"required", R"("required":true)"},
        {"$ref", R"("$ref":"other.json")"},
        {"$ref", R"("$ref":"#/missing")"},
        {"$ref", R"("$ref":"#/properties/a")"}};
    for (const auto& [keyword, members] : cases) {
        EXPECT_TRUE(is_refused(schema_rules(R"({"properties":{"a":{)" + members + "}}}"),
                               {"'" + keyword + "' at #/properties/a "}));
    }
    EXPECT_TRUE(is_refused(schema_rules("{"), {"not valid JSON"}));
    EXPECT_TRUE(is_refused(schema_rules("3"), {"the schema must be an object"}));

    std::string crowded = "{";
    for (int key = 0; key < 10'000; ++key) {
        crowded += fmt::format(R"("{}":0,)", key);
    }
    EXPECT_TRUE(is_refused(schema_rules(crowded + R"("last":0})"), {"more than 10000 members"}));
}

TEST(Schema, Limits) {
    const auto nested = [](int depth) {
        std::string schema;
        for (int level = 1; level < depth; ++level) {
            schema += R"({"items":)";
        }
        return schema_rules(schema + "{}" + std::string(depth - 1, '}'));
    };
    EXPECT_TRUE(tagged_vocabulary().start(nested(32)));
    EXPECT_TRUE(is_refused(nested(33), {"limit of 32"}));
    EXPECT_TRUE(is_refused(nested(50'000), {"limit of 32"}));
    EXPECT_TRUE(is_refused(schema_rules("{}" + std::string(1 << 20, ' ')), {"limit is 1048576"}));

    EXPECT_TRUE(
        is_refused(schema_rules(R"({"items":{"allOf":[{"multipleOf":997},{"multipleOf":991}]}})"),
                   {"at #/items/", "too many states"}));

    const TestVocabulary hasty("models/tiny-glm", {.compile_time = {}});
    EXPECT_TRUE(fails_with([&] { hasty.start(schema_rules("{}")); }, {"limit of 0 ms"}));
}

TEST(GrammarCompiler, GivesUpPreparingWhatOutlastsItsPatience) {
    using namespace std::chrono_literals;
    const TestVocabulary vocabulary("models/tiny-glm", {.compile_time = 1h});
    const GrammarCompiler& compiler = vocabulary.compiler;
    OutputRules rules = schema_rules("{}");
    rules.end_tokens = {vocabulary.end};
    EXPECT_FALSE(compiler.prepare(rules, 0ms));
    EXPECT_FALSE(compiler.prepare(rules, 0ms));
    EXPECT_TRUE(compiler.prepare(rules, 1h));
    EXPECT_TRUE(compiler.prepare(rules, 0ms)) << "it is in the cache";
    EXPECT_TRUE(compiler.prepare(schema_rules("{"), 1h)) << "its refusal is quick";
}

// The work on each of these could grow as the square of its size, out of the deadline's sight.
TEST(Schema, WideOnesTakeLittleTimeAndMemory) {
    const auto list_of = [](const char* item, int count) {
        std::string list;
        for (int i = 0; i < count; ++i) {
            list += (i == 0 ? "[" : ",") + fmt::format(fmt::runtime(item), i);
        }
        return list + "]";
    };
    const std::string long_name(500'000, 'k');
    EXPECT_TRUE(is_refused(schema_rules(R"({"properties":{")" + long_name + R"(":{"anyOf":)" +
                                        list_of("true", 10'000) + R"(,"not":1}}})"),
                           {"'not' at #/properties/" + long_name + " of"}));
    EXPECT_TRUE(is_refused(schema_rules(R"({"allOf":)" + list_of(R"({{"minimum":{}}})", 300) + "}"),
                           {"more than 256 schemas", "#/allOf/255"}));
}

}  // namespace
}  // namespace halfbyte
