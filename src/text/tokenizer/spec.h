#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/tokens.h"

namespace halfbyte {

struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;
};

using Vocabulary = std::unordered_map<std::string, TokenId, TextHash, std::equal_to<>>;

inline std::optional<TokenId> find_token(const Vocabulary& vocabulary, std::string_view token) {
    const auto found = vocabulary.find(token);
    return found == vocabulary.end() ? std::nullopt : std::optional(found->second);
}

/// Receives the pieces of a text, in order. A piece is never empty, and lasts only for the call.
using PieceSink = std::function<void(std::string_view)>;

/// Tokens are in their byte-level spelling.
struct BpeSpec {
    Vocabulary vocabulary;
    std::vector<std::pair<std::string, std::string>> merges;  // the first is applied first
    bool ignore_merges = false;  // a word that is in the vocabulary is one token
    bool ids_are_ranks = false;  // no list: any two tokens that spell a third merge, lowest first
    std::optional<std::string> unknown_token;
    bool fuse_unknown = false;
};

/// What becomes of a pattern's matches.
enum class SplitBehavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

struct SplitRule {
    std::string pattern;
    bool is_literal = false;
    SplitBehavior behavior = SplitBehavior::isolated;
    bool invert = false;
};

/// Where a long text is cut before any pattern sees it, in characters.
struct TextCuts {
    std::size_t longest_slice;
    std::size_t longest_run;  // of spaces, or of characters that are not
};

/// Any number of splits, then the byte-level step.
struct PreTokenizerSpec {
    std::optional<TextCuts> cuts;
    std::vector<SplitRule> splits;
    bool add_prefix_space = false;
    bool use_gpt2_pattern = false;
};

struct AddedToken {
    std::string content;
    bool special = false;
    bool normalized = false;  // looked for after normalization, not before
    bool single_word = false;
    bool lstrip = false;
    bool rstrip = false;
    TokenId id = 0;  // as the file states it, until the tokenizer numbers it
};

/// What a model's files say about its tokenizer.
struct TokenizerSpec {
    std::filesystem::path file;            // that has the vocabulary
    std::vector<AddedToken> added_tokens;  // a token may recur, with new flags
    bool split_special_tokens = false;     // special tokens in a text are ordinary text
    bool nfc = false;
    PreTokenizerSpec pre_tokenizer;
    BpeSpec bpe;
    std::vector<TokenId> prefix;  // what the post-processor puts around a text
    std::vector<TokenId> suffix;
    std::string opening_token;  // if set, it takes the place of `prefix`
    std::string eos_token;
};

}  // namespace halfbyte
