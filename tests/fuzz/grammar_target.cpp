#include <algorithm>
#include <array>
#include <optional>
#include <random>

#include "base/constraint.h"
#include "fuzz/heap_peak.h"
#include "fuzz/targets.h"
#include "text/dialects/dialect.h"
#include "text/grammar/grammar_compiler.h"
#include "text/grammar/regex.h"
#include "text/output/channels.h"
#include "text/output/markup.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace halfbyte::fuzz {
namespace {

constexpr int kLongestWalk = 64;

// The cache is small, so that grammars also forget their states in the middle of a walk.
constexpr GrammarLimits kLimits = {
    .compile_time = kGrammarTime, .grammar_bytes = 16 << 20, .cache_bytes = 1 << 18};

// For the input's own copies, and for what is worked out once for all grammars.
constexpr std::ptrdiff_t kUncountedBytes = 2 << 20;

/// Fails an input that takes clearly more than its limits allow, even if it is refused afterwards.
class Watch {
public:
    Watch() {
        take_heap_peak();
        heap_at_first_ = take_heap_peak();
    }

    const Requester& requester() const { return requester_; }

    template <class Call>
    auto operator()(const Call& call) const {
        const std::chrono::nanoseconds start = grammar::thread_time();
        try {
            auto result = call();
            check(start);
            return result;
        } catch (const Error&) {
            check(start);
            throw;
        }
    }

private:
    void check(std::chrono::nanoseconds start) const {
        const std::size_t reserved = requester_.budget->peak();
        ensure(grammar::thread_time() - start < 2 * kLimits.compile_time,
               "a call keeps to its time");
        ensure(take_heap_peak() - heap_at_first_ <
                   static_cast<std::ptrdiff_t>(reserved) + kUncountedBytes,
               "memory is reserved before it is taken");

        // There are the network, a reading, and the automaton of the present and of each matcher.
        ensure(reserved < 6 * kLimits.grammar_bytes, "a grammar keeps to its memory");
    }

    Requester requester_ = {.budget = std::make_shared<MemoryBudget>(std::size_t{1} << 40, false)};
    std::ptrdiff_t heap_at_first_ = 0;
};

bool are_same(const SharedMask& one, const SharedMask& other) {
    return one && other ? *one == *other : one == other;
}

/// Writes at random, as a model might that obeys nothing but the masks.
class Walker {
public:
    explicit Walker(const char* folder)
        : tokenizer_(folder),
          size_(tokenizer_.vocab_size() + 5),
          end_(*tokenizer_.find("<|endoftext|>")),
          compiler_(tokenizer_, size_, kLimits),
          closers_({end_}) {
        for (const char* text : {"\"", "}", "]", "</think>", "</arg_value>", "</arg_key>",
                                 "</tool_call>", "<tool_call>", ","}) {
            closers_.push_back(tokenizer_.encode(text, false).front());
        }
        // This indexes the vocabulary, which no input should pay for.
        compiler_.compile({.answer = {AnswerRules::Form::regex, "a"}, .end_tokens = {end_}});
    }

    /// Nothing unless the output is constrained, and ends soon.
    std::optional<std::string> walk(OutputRules rules, unsigned seed) const {
        rules.end_tokens = {end_};
        compiler_.give_back(kLimits.cache_bytes);  // A known grammar would be in another's budget.
        const Watch watch;
        const auto constraint = watch([&] { return compiler_.compile(rules, watch.requester()); });
        if (!constraint) {
            return std::nullopt;
        }
        const std::unique_ptr<Matcher> matcher = constraint->start({});
        const std::unique_ptr<Matcher> recaller = constraint->start({});
        std::vector<TokenId> unread;  // by the recaller
        std::minstd_rand random(seed);
        std::string text;
        for (int step = 0; step < kLongestWalk; ++step) {
            const auto draft = static_cast<TokenId>(random() % size_);
            const std::vector<SharedMask> masks =
                watch([&] { return matcher->masks({&draft, 1}); });
            ensure(!masks.empty(), "no output comes to a dead end");
            ensure(allows(masks[0], draft) == (masks.size() == 2),
                   "a mask allows just the tokens that can be read");

            if (const auto recalled = recaller->recall(unread, {&draft, 1})) {
                ensure(std::ranges::equal(*recalled, masks, are_same), "recalled masks are right");
            } else if (!unread.empty()) {
                ensure(watch([&] { return recaller->advance(unread[0]); }),
                       "a failed recall changes nothing");
            }

            const TokenId token = pick(masks[0], random);
            ensure(watch([&] { return matcher->advance(token); }), "an allowed token can be read");
            unread = {token};
            if (token == end_) {
                return to_valid_utf8(text);
            }
            const std::string_view bytes = tokenizer_.bytes_of(token);
            text += !tokenizer_.is_special(token) || is_marker(bytes) ? bytes : "";
        }
        return std::nullopt;
    }

private:
    static bool allows(const SharedMask& mask, TokenId token) {
        return !mask || ((*mask)[token / 32] >> token % 32 & 1) != 0;
    }

    TokenId pick(const SharedMask& mask, std::minstd_rand& random) const {
        for (const TokenId closer : closers_) {
            if (allows(mask, closer) && random() % 3 == 0) {
                return closer;
            }
        }
        auto token = static_cast<TokenId>(random() % size_);
        while (!allows(mask, token)) {
            token = (token + 1) % size_;
        }
        return token;
    }

    Tokenizer tokenizer_;
    int size_;
    TokenId end_;
    GrammarCompiler compiler_;
    std::vector<TokenId> closers_;
};

OutputRules rules_described(const Json& test) {
    OutputRules rules;
    if (test.contains("regex")) {
        rules.answer = {AnswerRules::Form::regex, bytes_of(test["regex"])};
    } else if (test.contains("schema")) {
        rules.answer = {AnswerRules::Form::json_schema, bytes_of(test["schema"])};
    }

    rules.reasoning.start =
        static_cast<ReasoningStart>(choice_of(test, "reasoning", {"none", "inside", "optional"}));
    if (const Json& budget = member(test, "budget"); budget.is_number_integer()) {
        rules.reasoning.budget = budget.get<int>();
    }

    ToolRules& tools = rules.tools;
    for (const Json& parameters : member(test, "tools")) {
        tools.tools.push_back({fmt::format("f{}", tools.tools.size()), bytes_of(parameters),
                               member(test, "strict") == true});
    }
    if (test.contains("lark")) {
        tools.tools.push_back(
            {"lark", "", true, InputGrammar{.definition = bytes_of(test["lark"])}});
    }
    tools.syntax = syntax_described(test);
    rules.reasoning.tags = tools.syntax->in_channels ? channels::kAnalysis : kThinkTags;
    tools.choice = static_cast<ToolRules::Choice>(
        choice_of(test, "choice", {"none", "auto", "required", "named"}));
    tools.name = "f0";
    tools.parallel = member(test, "parallel") != false;
    return rules;
}

/// Only an output that is all answer is checked.
void check_output(const OutputRules& rules, const std::string& text) {
    const bool may_call =
        !rules.tools.tools.empty() && rules.tools.choice != ToolRules::Choice::none;
    if (may_call || rules.reasoning.tags.in_channels ||
        rules.reasoning.start != ReasoningStart::none) {
        return;
    }
    if (rules.answer.form == AnswerRules::Form::regex) {
        grammar::CompileMeter meter(kLimits);
        ensure(grammar::matched_by(rules.answer.source, meter).contains(text),
               "an answer matches its regex");
    } else if (rules.answer.form == AnswerRules::Form::json_schema) {
        ensure(Json::accept(text), "an answer under a schema is JSON");
    }
}

}  // namespace

/// A "schema", a "regex", "tools" or a "lark" grammar, with the other rules of an output.
void run_grammar(std::string_view input) {
    // Each marker is one token of the first, and several of the second.
    static const std::array walkers = {Walker("models/tiny-glm"),
                                       Walker("tests/fixtures/tokenizers/gpt2")};
    const Json test = described(input);
    const OutputRules rules = rules_described(test);
    const Walker& walker = walkers[choice_of(test, "markers", {"tokens", "bytes"})];
    if (const auto text = walker.walk(rules, std::hash<std::string_view>()(input))) {
        check_output(rules, *text);
    }
}

/// The tools that the templates are tested with.
Inputs grammar_seeds() {
    Inputs seeds;
    const Json fixture = read_json_file("tests/fixtures/templates/conversations.json");
    for (const Json& tool : fixture["options"][2]["tools"]) {
        const Json tools = Json::array({member(tool["function"], "parameters")});
        seeds.push_back(bytes_of({{"tools", tools}, {"choice", "required"}}));
    }
    return seeds;
}

}  // namespace halfbyte::fuzz
