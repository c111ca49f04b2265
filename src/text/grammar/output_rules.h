#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/tokens.h"
#include "text/output/markup.h"

namespace halfbyte {

// An output is: reasoning, if any; then an answer, tool calls or both; then an end token.
//
// A marker counts by its bytes, however the model spells them, but in channels only as its own
// token. Where the rules demand a marker that is one token, only that token is allowed.

struct ReasoningRules {
    ReasoningStart start = ReasoningStart::none;
    ThinkingTags tags = kThinkTags;

    /// After this many tokens of reasoning, markers not counted, its end is forced. 0 is valid.
    std::optional<int> budget;

    /// The prompt ends inside the answer, so that even in channels no header comes first.
    bool answer_has_begun = false;
};

struct AnswerRules {
    enum class Form { free, json_object, json_schema, regex };

    /// Any but `free` also forbids an end token inside the reasoning, as a demanded call does.
    /// After reasoning, up to two newlines may precede the answer: the caller strips them.
    Form form = Form::free;

    /// The schema as JSON text, or the regex, which the whole answer must match.
    std::string source;
};

/// The language of a custom tool's one argument, the string `input`.
struct InputGrammar {
    enum class Syntax { lark, regex };

    Syntax syntax = Syntax::lark;
    std::string definition;
};

struct ToolRule {
    std::string name;
    std::string parameters;  // a JSON schema, as text; empty if the tool takes no arguments

    /// A strict tool's arguments follow its schema, or `compile` fails. When another tool's call is
    /// constrained, what can be enforced of its schema is, and the rest is passed over.
    bool strict = false;

    /// It stands in for `parameters`, and only a strict tool has one.
    std::optional<InputGrammar> input;
};

struct ToolRules {
    enum class Choice {
        none,       // no call can be written
        automatic,  // calls are constrained only if a tool is strict, `parallel` is off, or the
                    // answer has a form: then the output is either that answer or calls
        required,   // calls and no text, whatever the answer's form
        named,      // exactly one call, to `name`, and no text
    };

    std::vector<ToolRule> tools;  // with none, the rest is ignored
    const CallSyntax* syntax = nullptr;
    Choice choice = Choice::automatic;
    std::string name;
    bool parallel = true;      // if not, the output ends after its first call
    bool listed_only = false;  // the prompt shows other tools too, so even `automatic` constrains

    /// Whether they hold the model to anything, by themselves.
    bool bind() const;
};

struct OutputRules {
    ReasoningRules reasoning;
    AnswerRules answer;
    ToolRules tools;

    /// The model's end tokens, also under `ignore_eos`. Once a constrained output is complete,
    /// only these are allowed.
    std::vector<TokenId> end_tokens;

    bool constrain_calls() const;
    bool constrain_anything() const;
};

struct GrammarLimits {
    int schema_depth = 32;
    std::size_t schema_bytes = std::size_t{1} << 20;  // of one schema or regex

    /// Of processor time, for compiling and for each call of a matcher.
    std::chrono::milliseconds compile_time{2000};

    /// For compiling one grammar, and again for the states and masks that one step needs.
    std::size_t grammar_bytes = std::size_t{128} << 20;

    std::size_t cache_bytes = std::size_t{256} << 20;  // compiled grammars and their masks
};

}  // namespace halfbyte
