#include "text/grammar/grammar_compiler.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "text/grammar/grammar_cache.h"

namespace halfbyte {
namespace {

using grammar::CompiledGrammar;

// One grammar's states and masks may grow by this part of the cache, and of their own limit.
constexpr std::size_t kCacheParts = 8;
constexpr std::size_t kLimitParts = 4;

// For another thread's compiling, which has a limit of its own.
constexpr std::chrono::minutes kLongWait{1};

}  // namespace

struct GrammarCompiler::Parts {
    Parts(const Tokenizer& tokenizer, int vocab_size, const GrammarLimits& limits)
        : tokenizer(tokenizer), vocab_size(vocab_size), limits(limits), cache(limits.cache_bytes) {}

    std::shared_ptr<CompiledGrammar> compile(const OutputRules& rules, const Requester& requester,
                                             grammar::CompileMeter& meter) {
        meter.time.check();
        grammar::OutputGrammar grammar = build_grammar(rules, tokenizer, limits, meter);
        std::call_once(indexed, [&] {
            vocabulary = std::make_shared<const grammar::Vocabulary>(tokenizer, vocab_size);
        });
        const std::size_t most_growth =
            std::min(limits.cache_bytes / kCacheParts, limits.grammar_bytes / kLimitParts);
        return std::make_shared<CompiledGrammar>(std::move(grammar), vocabulary, most_growth,
                                                 limits, requester, meter);
    }

    bool can_write(std::string_view text) const {
        const std::vector<TokenId> tokens = tokenizer.encode(text, false);
        return !tokens.empty() && std::ranges::max(tokens) < vocab_size;
    }

    Tokenizer tokenizer;
    int vocab_size;
    GrammarLimits limits;
    grammar::GrammarCache cache;

    std::once_flag indexed;
    std::shared_ptr<const grammar::Vocabulary> vocabulary;
};

GrammarCompiler::GrammarCompiler(const Tokenizer& tokenizer, int vocab_size,
                                 const GrammarLimits& limits)
    : parts_(std::make_unique<Parts>(tokenizer, vocab_size, limits)) {}

GrammarCompiler::~GrammarCompiler() = default;

std::shared_ptr<const Constraint> GrammarCompiler::compile(const OutputRules& rules,
                                                           const Requester& requester) const {
    if (!rules.constrain_anything()) {
        return nullptr;
    }
    const ReasoningRules& reasoning = rules.reasoning;
    if (reasoning.budget.value_or(0) < 0) {
        fail("the thinking budget is {}, but must not be negative", *reasoning.budget);
    }
    if (reasoning.budget && !parts_->can_write(reasoning.tags.close)) {
        fail("a thinking budget cannot be enforced: the model has no tokens for {}",
             reasoning.tags.close);
    }

    std::shared_ptr<CompiledGrammar> compiled;
    while (!compiled) {
        compiled = parts_->cache.find_or_make(rules, requester, kLongWait, [&] {
            grammar::CompileMeter meter(parts_->limits, requester);
            return parts_->compile(rules, requester, meter);
        });
    }
    return CompiledGrammar::constraint(std::move(compiled), reasoning.budget, requester.left);
}

bool GrammarCompiler::prepare(const OutputRules& rules, std::chrono::milliseconds patience,
                              const Requester& requester) const {
    if (!rules.constrain_anything()) {
        return true;
    }
    GrammarLimits hasty = parts_->limits;
    hasty.compile_time = std::min(hasty.compile_time, patience);
    grammar::CompileMeter meter(hasty, requester);
    try {
        return nullptr != parts_->cache.find_or_make(rules, requester, patience, [&] {
            std::shared_ptr<CompiledGrammar> compiled = parts_->compile(rules, requester, meter);
            // A late one lacks masks, which steps would have to wait for.
            return meter.time.has_passed() ? nullptr : compiled;
        });
    } catch (const OverBudget&) {
        return false;  // With more memory it might take any time.
    } catch (const Error&) {
        return !meter.time.has_passed();
    }
}

void GrammarCompiler::give_back(std::size_t bytes) const {
    parts_->cache.give_back(bytes);
}

}  // namespace halfbyte
