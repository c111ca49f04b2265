#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/delta.h"
#include "text/output/output_parser.h"
#include "text/utf8.h"

namespace halfbyte {

class Tokenizer;

/// Turns one choice's updates into deltas. It reads a token at a time, so the joined deltas do not
/// depend on how the tokens were grouped, or on how far the engine ran past a stop string.
class TextDecoder {
public:
    struct Rules {
        std::vector<TokenId> stop_tokens;
        std::vector<std::string> stop_strings;  // they count in the answer alone
        bool skip_special_tokens = true;
        ParserRules parser;
        int min_tokens = 0;  // stop strings count only in the text that follows so many
    };

    TextDecoder(const Tokenizer& tokenizer, Rules rules);

    /// A new one, for another choice, that shares the rules.
    TextDecoder sibling() const { return {tokenizer_, rules_}; }

    /// At most, if a token with its scores takes `token_bytes`.
    std::size_t held_bytes(std::size_t token_bytes) const;

    /// Nothing while the prompt is being read, or after the last delta. It passes over the prompt's
    /// scores.
    std::optional<Delta> push(Update update);

private:
    TextDecoder(const Tokenizer* tokenizer, std::shared_ptr<const Rules> rules);

    void read(ScoredToken token, Delta& delta);
    void add_parts(const OutputParts& parts, Delta& delta);
    void add_answer(std::string_view text, Delta& delta);
    void end(Finish finish, Delta& delta);
    void release(std::size_t bytes, Delta& delta);
    void release_all(Delta& delta);
    const std::string* find_stop() const;
    std::size_t find_partial_stop() const;

    const Tokenizer* tokenizer_;
    std::shared_ptr<const Rules> rules_;
    Utf8Stream utf8_;
    OutputParser parser_;
    std::size_t parsed_bytes_ = 0;

    std::string held_text_;  // may yet turn out to begin a stop string
    std::vector<OutputToken> held_tokens_;
    std::size_t released_characters_ = 0;

    int tokens_read_ = 0;
    bool last_call_whole_ = false;
    bool started_ = false;
    bool finished_ = false;
};

}  // namespace halfbyte
