#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/constraint.h"
#include "support/errors.h"
#include "text/dialects/dialect.h"
#include "text/grammar/grammar_compiler.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {

/// A tokenizer and its compiler, as if for a model with some ids that have no token.
struct TestVocabulary {
    explicit TestVocabulary(const char* folder,
                            const GrammarLimits& limits = {.compile_time = std::chrono::hours(1)})
        : tokenizer(folder),
          size(tokenizer.vocab_size() + 5),
          end(*tokenizer.find("<|endoftext|>")),
          compiler(tokenizer, size, limits) {}

    std::unique_ptr<Matcher> start(OutputRules rules) const {
        rules.end_tokens = {end};
        return compiler.compile(rules)->start({});
    }

    /// The matcher after `text`, or null if a mask forbids one of its tokens.
    std::unique_ptr<Matcher> after(const OutputRules& rules, std::string_view text) const {
        std::unique_ptr<Matcher> matcher = start(rules);
        for (const TokenId token : tokenizer.encode(text, false)) {
            const bool allowed = allows(matcher->masks({}).at(0), token);
            EXPECT_EQ(matcher->advance(token), allowed) << text;
            if (!allowed) {
                return nullptr;
            }
        }
        return matcher;
    }

    bool accepts(const OutputRules& rules, std::string_view text) const {
        const std::unique_ptr<Matcher> matcher = after(rules, text);
        return matcher && allows(matcher->masks({}).at(0), end);
    }

    void expect(const OutputRules& rules, const std::vector<std::string>& good,
                const std::vector<std::string>& bad) const {
        for (const std::string& text : good) {
            EXPECT_TRUE(accepts(rules, text)) << rules.answer.source << " refuses " << text;
        }
        for (const std::string& text : bad) {
            EXPECT_FALSE(accepts(rules, text)) << rules.answer.source << " accepts " << text;
        }
    }

    /// Draws evenly from each mask. Nothing if the output does not end within `most` tokens.
    std::optional<std::string> ramble(const OutputRules& rules, unsigned seed, int most) const {
        std::mt19937 random(seed);
        const std::unique_ptr<Matcher> matcher = start(rules);
        std::string text;
        for (int step = 0; step < most; ++step) {
            const SharedMask mask = matcher->masks({}).at(0);
            TokenId token = 0;
            do {
                token = static_cast<TokenId>(random() % size);
            } while (!allows(mask, token));
            if (token == end) {
                return text;
            }
            EXPECT_TRUE(matcher->advance(token)) << "a dead end after " << text;
            text += tokenizer.bytes_of(token);
        }
        return std::nullopt;
    }

    Tokenizer tokenizer;
    int size;
    TokenId end;
    GrammarCompiler compiler;
};

/// Each marker is one token.
inline const TestVocabulary& tagged_vocabulary() {
    static const TestVocabulary vocabulary("models/tiny-glm");
    return vocabulary;
}

/// No marker is.
inline const TestVocabulary& untagged_vocabulary() {
    static const TestVocabulary vocabulary("tests/fixtures/tokenizers/gpt2");
    return vocabulary;
}

inline OutputRules schema_rules(std::string schema) {
    return {.answer = {AnswerRules::Form::json_schema, std::move(schema)}};
}

inline OutputRules regex_rules(std::string regex) {
    return {.answer = {AnswerRules::Form::regex, std::move(regex)}};
}

inline testing::AssertionResult is_refused(const OutputRules& rules,
                                           std::initializer_list<std::string_view> parts) {
    return fails_with([&] { tagged_vocabulary().start(rules); }, parts);
}

}  // namespace halfbyte
