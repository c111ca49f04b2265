#include <functional>
#include <thread>

#include "support/heap_watch.h"
#include "text/grammar/compiled_grammar.h"
#include "text/grammar/heavy_schemas.h"
#include "text/grammar/rules_fixture.h"

namespace halfbyte {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMiB = 1 << 20;

/// A compiler whose memory comes from a budget, as in a server.
struct Budgeted {
    explicit Budgeted(const GrammarLimits& limits = {.compile_time = 1h},
                      std::size_t bytes = 384 * kMiB)
        : budget(std::make_shared<MemoryBudget>(bytes, false)), words("models/tiny-glm", limits) {
        budget->on_shortage([this](std::size_t lacking) { words.compiler.give_back(lacking); });
        words.compiler.prepare(ended(regex_rules("a")), 1h);  // It indexes the vocabulary.
        words.compiler.give_back(kMiB);
    }

    OutputRules ended(OutputRules rules) const {
        rules.end_tokens = {words.end};
        return rules;
    }

    std::shared_ptr<const Constraint> compile(const OutputRules& rules,
                                              const std::string& tenant = "") const {
        return words.compiler.compile(ended(rules), {tenant, budget});
    }

    bool knows(const OutputRules& rules, const std::string& tenant = "") const {
        return words.compiler.prepare(ended(rules), 0ms, {tenant, budget});
    }

    void write(Matcher& matcher, std::string_view text) const {
        for (const char byte : text) {
            const TokenId token = words.tokenizer.encode({&byte, 1}, false).at(0);
            ASSERT_TRUE(allows(matcher.masks({}).at(0), token));
            ASSERT_TRUE(matcher.advance(token));
        }
    }

    void wander(Matcher& matcher, int steps) const {
        std::mt19937 random(0);
        for (int step = 0; step < steps; ++step) {
            const SharedMask mask = matcher.masks({}).at(0);
            TokenId token = 0;
            do {
                token = static_cast<TokenId>(random() % words.size);
            } while (!allows(mask, token));
            ASSERT_TRUE(matcher.advance(token));
        }
    }

    std::shared_ptr<MemoryBudget> budget;
    TestVocabulary words;
};

OutputRules many_tools(int count) {
    OutputRules rules = {
        .tools = {.syntax = kGlmDialect.calls, .choice = ToolRules::Choice::required}};
    for (int i = 0; i < count; ++i) {
        rules.tools.tools.push_back({word(i), record(i, 0), true});
    }
    return rules;
}

OutputRules numbered(int number) {
    return regex_rules(fmt::format("{}[a-z]{{50}}", number));
}

// Its states are large, and there is a new one for each bracket.
const OutputRules kDeepening = schema_rules(arrays_of_themselves(100, true));

TEST(GrammarBudget, HasRoomForWhatUsersBring) {
    const std::string openapi = openapi_components(715);
    ASSERT_GT(openapi.size(), 1'000'000);
    for (const OutputRules& rules : {schema_rules(openapi), many_tools(200)}) {
        const Budgeted server;
        const auto matcher = server.compile(rules)->start({});
        server.wander(*matcher, 100);
        EXPECT_LT(server.budget->peak(), GrammarLimits().grammar_bytes / 2);
    }
}

TEST(GrammarBudget, ToolsShareTheirFormats) {
    OutputRules rules = many_tools(200);
    for (ToolRule& tool : rules.tools.tools) {
        tool.parameters = R"({"properties":{"at":{"format":"uri"}}})";
    }
    const Budgeted server;
    server.compile(rules);
    EXPECT_LT(server.budget->peak(), 8 * kMiB);
}

TEST(GrammarBudget, ArraysOfThemselvesAreCheap) {
    for (const bool all_different : {false, true}) {
        const Budgeted server;
        const auto matcher =
            server.compile(schema_rules(arrays_of_themselves(1500, all_different)))->start({});
        server.write(*matcher, "[[[[],[]]]");
        EXPECT_LT(server.budget->peak(), (all_different ? 32 : 8) * kMiB);
    }
}

TEST(GrammarBudget, ManyPatternsAreCheap) {
    const Budgeted server;
    const auto matcher = server.compile(schema_rules(string_patterns(1200)))->start({});
    EXPECT_LT(server.budget->peak(), 48 * kMiB);
    server.write(*matcher, "\"w");
}

TEST(GrammarBudget, CountsAllOfTheHeapAndKeepsToTheLimit) {
    constexpr std::size_t kLimit = 6 * kMiB;
    const auto quoted = [](int i) { return '"' + word(i) + '"'; };
    const auto listed = [](std::string_view before, const std::string& list) {
        return schema_rules(fmt::format("{{{}:[{}]}}", before, list));
    };
    const std::vector<OutputRules> heavy = {
        schema_rules(string_patterns(1200)),
        schema_rules(openapi_components(300)),
        many_tools(400),
        listed(R"("enum")", joined(15'000, quoted)),
        listed(R"("required")", joined(15'000, quoted)),
        listed(R"("prefixItems")", joined(20'000, [](int) { return "{}"; })),
        listed(R"("oneOf")",
               joined(2000, [](int i) { return fmt::format(R"({{"const":{}}})", i); })),
        schema_rules(R"({"minLength":200000})"),
        schema_rules(R"({"patternProperties":{"a...b":{},"c...d":{},"e...f":{},"g...h":{},
                                              "i...j":{},"k...l":{},"m...n":{},"o...p":{}}})"),
        regex_rules("(a|b)*a(a|b){30}"),
        regex_rules("(a?){3000}a{3000}"),
        regex_rules("\\p{L}{100}"),
        regex_rules(std::string(500'000, '|')),
        {.tools = {.tools = {{"f", "", true, InputGrammar{.definition = R"(start: "ab"~90000)"}}},
                   .syntax = kGlmDialect.calls,
                   .choice = ToolRules::Choice::required}}};

    const Budgeted server({.compile_time = 1h, .grammar_bytes = kLimit});
    for (std::size_t i = 0; i < heavy.size(); ++i) {
        const OutputRules rules = server.ended(heavy[i]);
        const auto budget = std::make_shared<MemoryBudget>(384 * kMiB, false);
        HeapWatch heap;
        EXPECT_TRUE(fails_with([&] { server.words.compiler.compile(rules, {"", budget}); },
                               {"--max-grammar-bytes"}))
            << i;
        EXPECT_LE(heap.peak, budget->peak()) << i;
        EXPECT_LE(budget->peak(), kLimit + kMiB) << i;
        EXPECT_EQ(budget->held(), 0) << i;
    }
}

TEST(GrammarBudget, HoldsALivingGrammarInFewBlocks) {
    const Budgeted server;
    const OutputRules rules = schema_rules(string_patterns(300));
    HeapWatch heap;
    auto matcher = server.compile(rules)->start({});
    server.wander(*matcher, 20);
    EXPECT_LE(heap.held, server.budget->held());
    EXPECT_GT(heap.held, heap.blocks * 4096);

    const std::size_t held = server.budget->held();
    server.words.compiler.give_back(held);
    EXPECT_EQ(server.budget->held(), held) << "it is in use";
    matcher.reset();
    server.words.compiler.give_back(1);
    EXPECT_EQ(server.budget->held(), 0);
}

TEST(GrammarBudget, AMatcherThatOutrunsItsMemoryHarmsNoOther) {
    const Budgeted server({.compile_time = 1h, .grammar_bytes = 2 * kMiB});
    const auto constraint = server.compile(kDeepening);
    const auto modest = constraint->start({});
    server.write(*modest, "[[");

    const auto greedy = constraint->start({});
    EXPECT_TRUE(fails_with([&] { server.write(*greedy, std::string(5000, '[')); },
                           {"--max-grammar-bytes"}));
    server.write(*modest, "],[]]");
    EXPECT_TRUE(allows(modest->masks({}).at(0), server.words.end));
}

TEST(GrammarBudget, CountsTheItemsThatMustDiffer) {
    const Budgeted server({.compile_time = 1h, .grammar_bytes = 4 * kMiB});
    const auto matcher =
        server.compile(schema_rules(R"({"uniqueItems":true,"items":{"$ref":"#"}})"))->start({});
    EXPECT_TRUE(fails_with([&] { server.write(*matcher, std::string(500, '[')); },
                           {"--max-grammar-bytes"}));
}

TEST(GrammarBudget, TheSearchForANewItemCopiesLittle) {
    const Budgeted server;
    // It tries a bracket first, and no array may be empty.
    const OutputRules rules = schema_rules(R"({"type":"array","uniqueItems":true,"minItems":1,
                                               "items":{"anyOf":[{"$ref":"#"},{"type":"null"}]}})");
    server.write(*server.compile(rules)->start({}), "[null,");
    EXPECT_LT(server.budget->peak(), 24 * kMiB);
}

TEST(GrammarBudget, AShortageDropsWhatCanBeWorkedOutAgain) {
    const Budgeted server({.compile_time = 1h}, 3 * kMiB);
    const auto matcher = server.compile(schema_rules(R"({"maxLength":9000})"))->start({});
    server.write(*matcher, '"' + std::string(1000, 'a'));  // That is 30 MB of states.

    Reservation rest(server.budget, "");
    while (rest.try_resize(rest.bytes() + 1000)) {
    }
    EXPECT_THROW(server.compile(schema_rules(string_patterns(50))), OverBudget);
}

TEST(GrammarBudget, IdleGrammarsGiveWayToNewOnes) {
    const Budgeted server({.compile_time = 1h}, 2 * kMiB);
    for (int i = 0; i < 40; ++i) {
        server.compile(numbered(i));
    }
    EXPECT_FALSE(server.knows(numbered(0)));
    EXPECT_TRUE(server.knows(numbered(39)));
}

TEST(GrammarTime, PassesOnlyWhileItsThreadWorks) {
    grammar::Deadline deadline("waiting", 20ms);
    deadline.check();
    std::this_thread::sleep_for(40ms);
    EXPECT_FALSE(deadline.has_passed());
    const auto work = [&] {
        for (;;) {
            deadline.spend(1);
        }
    };
    EXPECT_TRUE(fails_with(work, {"limit of 20 ms (--grammar-timeout)"}));
}

TEST(GrammarTime, BoundsEachCallOfAMatcher) {
    const TestVocabulary& words = tagged_vocabulary();
    OutputRules rules = kDeepening;
    rules.end_tokens = {words.end};
    grammar::CompileMeter meter({.compile_time = 1h});
    const auto compiled = std::make_shared<grammar::CompiledGrammar>(
        build_grammar(rules, words.tokenizer, {}, meter),
        std::make_shared<grammar::Vocabulary>(words.tokenizer, words.size), kMiB,
        GrammarLimits{.compile_time = 0ms}, Requester(), meter);
    const auto constraint = grammar::CompiledGrammar::constraint(compiled, {});
    EXPECT_TRUE(
        fails_with([&] { constraint->start({})->masks({}); }, {"mask", "--grammar-timeout"}));
    EXPECT_TRUE(fails_with([&] { constraint->start({})->advance(*words.tokenizer.find("[")); },
                           {"--grammar-timeout"}));
}

TEST(GrammarTime, EndsWhenTheClientLeaves) {
    const Budgeted server;
    std::stop_source client;
    std::stop_source request;
    const Requester requester = {.left = client.get_token()};
    const auto constraint = server.words.compiler.compile(server.ended(kDeepening), requester);

    request.request_stop();
    EXPECT_THROW(constraint->start(request.get_token())->masks({}), Abandoned);
    EXPECT_NO_THROW(constraint->start({})->masks({}));
    client.request_stop();
    EXPECT_THROW(constraint->start({})->advance(0), Abandoned);
    EXPECT_THROW(server.words.compiler.compile(server.ended(numbered(0)), requester), Abandoned);
}

/// Calls `act` from within the work that next needs more memory, and lets that work go on.
class Interruption {
public:
    Interruption(const Budgeted& server, std::function<void()> act) : rest_(server.budget, "") {
        server.budget->on_shortage({});
        for (std::size_t step = server.budget->bytes(); step > 0; step /= 2) {
            rest_.try_resize(rest_.bytes() + step);
        }
        server.budget->on_shortage([this, act = std::move(act)](std::size_t /*bytes*/) {
            if (rest_.bytes() > 0) {
                rest_.try_resize(0);
                act();
            }
        });
    }

private:
    Reservation rest_;
};

TEST(GrammarTime, EndsInTheMiddleOfAMaskOrOfAWaitForOne) {
    const Budgeted server;
    const auto constraint = server.compile(kDeepening);
    std::stop_source working;
    const auto worker = constraint->start(working.get_token());
    const auto other = constraint->start({});
    server.write(*other, "[");
    other->masks({});

    const Interruption interruption(server, [&] {
        std::jthread([&] { EXPECT_FALSE(other->recall({}, {})); }).join();
        const std::jthread waiter([&](const std::stop_token& ended) {
            EXPECT_THROW(constraint->start(ended)->masks({}), Abandoned);
        });
        std::this_thread::sleep_for(5ms);
        working.request_stop();
    });
    const std::vector<TokenId> drafts(60, *server.words.tokenizer.find("["));
    EXPECT_THROW(worker->masks(drafts), Abandoned);
    server.write(*other, std::string(60, '[') + std::string(61, ']'));
}

TEST(GrammarCache, IsEachTenantsOwn) {
    const Budgeted server({.compile_time = 1h, .cache_bytes = 2 * kMiB});
    server.compile(numbered(0), "quiet");
    EXPECT_FALSE(server.knows(numbered(0), "busy"));
    for (int i = 0; i < 300; ++i) {
        server.compile(numbered(i), "busy");
    }
    EXPECT_LT(server.budget->held(), 3 * kMiB);
    server.words.compiler.give_back(kMiB);
    EXPECT_TRUE(server.knows(numbered(0), "quiet"));
}

TEST(GrammarCache, KeepsIdleGrammarsToTwoFifthsOfTheBudget) {
    const Budgeted server({.compile_time = 1h}, 10 * kMiB);
    const auto in_use = server.compile(numbered(0));
    for (int i = 1; i < 250; ++i) {
        server.compile(numbered(i));
        ASSERT_LE(server.budget->held(), 4 * kMiB) << i;
    }
    EXPECT_GT(server.budget->held(), 3 * kMiB);
    EXPECT_TRUE(server.knows(numbered(0)));
    EXPECT_FALSE(server.knows(numbered(1)));
    EXPECT_TRUE(server.knows(numbered(249)));
}

TEST(GrammarCache, CompilesOnceForManyAtOnce) {
    const OutputRules rules = schema_rules(string_patterns(100));
    const Budgeted alone;
    alone.compile(rules);

    const Budgeted together;
    std::vector<std::shared_ptr<const Constraint>> constraints(4);
    std::vector<std::jthread> threads;
    threads.reserve(constraints.size());
    for (auto& constraint : constraints) {
        threads.emplace_back([&] { constraint = together.compile(rules); });
    }
    threads.clear();
    EXPECT_EQ(together.budget->held(), alone.budget->held());
}

}  // namespace
}  // namespace halfbyte
