#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/meter.h"
#include "text/tokenizer/spec.h"

namespace halfbyte {

/// Turns one word into tokens by merging its bytes, in O(n log n).
class Bpe {
public:
    /// A token in a linked list. Once merged into the one before, it has no id.
    struct Symbol {
        TokenId id;
        std::int32_t previous;
        std::int32_t next;
    };

    /// Memory to reuse from word to word.
    struct Scratch {
        std::vector<Symbol> symbols;
        std::vector<std::uint64_t> queue;  // a heap of (rank, position), lowest first

        void make_room(std::size_t word_bytes, Meter& meter);
    };

    explicit Bpe(const BpeSpec& spec);

    /// Appends the word's tokens to `ids`.
    void encode(std::string_view word, Scratch& scratch, std::vector<TokenId>& ids,
                Meter& meter) const;

private:
    static constexpr std::int32_t kNone = -1;

    struct Merge {
        TokenId left = kNone;
        TokenId right = kNone;
        TokenId result = kNone;
        std::uint32_t rank = 0;
    };

    std::size_t slot_of(TokenId left, TokenId right) const;
    Merge merge_at(std::string_view word, const std::vector<Symbol>& symbols,
                   std::int32_t position) const;
    void spell_out(std::string_view word, std::vector<Symbol>& symbols, Meter& meter) const;
    void merge_all(std::string_view word, Scratch& scratch, Meter& meter) const;

    std::array<TokenId, 256> byte_ids_{};
    std::vector<Merge> merges_;  // an open-addressed hash table, at most half full
    Vocabulary whole_words_;     // by their bytes; filled only under ignore_merges
    TokenId unknown_ = kNone;
    bool fuse_unknown_;
    bool ids_are_ranks_;
};

}  // namespace halfbyte
