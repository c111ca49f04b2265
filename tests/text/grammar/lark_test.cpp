#include "text/grammar/regex.h"

#include "text/grammar/rules_fixture.h"
#include "text/grammar/spelling.h"

namespace halfbyte {
namespace {

const std::string kEdits = R"(// Edits to files.
start: "BEGIN" LF edit+ "END" LF?
?edit: "add " path LF added+ -> addition
     | "drop " path LF

path: /(.+)/
added: "+" /(.*)/ LF  # one line
%import common.LF
)";

OutputRules custom_tool(std::string definition,
                        InputGrammar::Syntax syntax = InputGrammar::Syntax::lark) {
    return {.tools = {.tools = {{"edit", "", true, InputGrammar{syntax, std::move(definition)}}},
                      .syntax = kGlmDialect.calls}};
}

std::string tagged_input(const std::string& input) {
    return "<tool_call>edit<arg_key>input</arg_key><arg_value>" + input +
           "</arg_value></tool_call>";
}

void expect_lark(const std::string& source, const std::vector<std::string>& good,
                 const std::vector<std::string>& bad) {
    grammar::CompileMeter meter({.compile_time = std::chrono::hours(1)});
    const grammar::Language language = lark_language(source, meter);
    for (const std::string& text : good) {
        EXPECT_TRUE(language.contains(text)) << source << " refuses " << text;
    }
    for (const std::string& text : bad) {
        EXPECT_FALSE(language.contains(text)) << source << " accepts " << text;
    }
}

TEST(Lark, BindsACustomToolsInput) {
    const std::string good = "BEGIN\nadd a.txt\n+\"x\"\r\n+</arg_value> é\ndrop b\nEND";
    const std::string bad = "BEGIN\nadd a.txt\nx\nEND";
    OutputRules rules = custom_tool(kEdits);
    tagged_vocabulary().expect(
        rules, {"No need.", tagged_input(good)},
        {tagged_input(bad), tagged_input("BEGIN\n"), "<tool_call>edit</tool_call>"});

    rules.tools.syntax = kQwenDialect.calls;
    const auto in_json = [](const std::string& input) {
        return R"(<tool_call>{"name": "edit", "arguments": {"input": )" +
               grammar::json_quoted(input) + "}}</tool_call>";
    };
    tagged_vocabulary().expect(rules, {in_json(good)}, {in_json(bad)});

    tagged_vocabulary().expect(custom_tool(R"(\d+)", InputGrammar::Syntax::regex),
                               {tagged_input("12")}, {tagged_input("12a")});
}

TEST(Lark, Syntax) {
    expect_lark(R"(start: "a"~2 ["b" | "c"] ("0".."3")~1..2 "\n\"\\.\d"?)",
                {"aa3", "aac01\n\"\\.\\d"}, {"a3", "aa4", "aa012", "aa3\n\"\\x\\d"});
    expect_lark(R"(start: "go"i /[^a]\/./is)", {"GOb/\n"}, {"goA/x"});
    expect_lark(
        "!start.2: | N (\",\" N)*\nN: INT \".\" D\n%import common.INT\n"
        "%import common.DIGIT -> D\n%import common (WS, CR)\n%ignore WS",
        {"", " 1.2 ,\n30.4 "}, {"1 .2", "1.2,"});
}

TEST(Lark, RefusalsSayWhy) {
    std::string doubling = "start: r0\nr40: \"a\"\n";
    for (int i = 0; i < 40; ++i) {
        doubling += fmt::format("r{0}: r{1} r{1}\n", i, i + 1);
    }
    const std::vector<std::pair<std::string, std::string>> cases = {
        {R"-(start: "(" start? ")")-", "'start' refers to itself"},
        {"start: other", "'other' is not defined"},
        {"", "'start' is not defined"},
        {"start: \"a\"\nstart: \"b\"", "defined twice"},
        {"start: \"a\"\n%declare A", "'%declare' in line 2"},
        {"%import python.NAME", "'python' in line 1"},
        {"start: (\"a\"", "line 1 ends too early"},
        {"start: \"a", "does not end"},
        {"start: /a.*?b/", "lazy"},
        {"start: /(?=a)./", "lookahead"},
        {"start: /a/x", "flags"},
        {"start: " + std::string(5000, '('), "nested"},
        {"start: \"a\"~2000000000", "states"},
        {doubling, "written out"}};
    for (const auto& [source, reason] : cases) {
        EXPECT_TRUE(is_refused(custom_tool(source), {"the grammar of 'edit'", reason}));
    }
}

}  // namespace
}  // namespace halfbyte
