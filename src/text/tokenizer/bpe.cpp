#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "text/tokenizer/byte_level.h"

namespace halfbyte {
namespace {

TokenId require_token(const Vocabulary& vocabulary, std::string_view token, std::string_view user) {
    const auto id = find_token(vocabulary, token);
    if (!id) {
        fail("{} needs the token \"{}\", which the vocabulary lacks", user, token);
    }
    return *id;
}

}  // namespace

Bpe::Bpe(const BpeSpec& spec)
    : merges_(std::bit_ceil(2 * spec.merges.size() + 1)),
      fuse_unknown_(spec.fuse_unknown),
      ids_are_ranks_(spec.ids_are_ranks) {
    const Vocabulary& vocabulary = spec.vocabulary;
    for (int byte = 0; byte < 256; ++byte) {
        byte_ids_[byte] = find_token(vocabulary, spelling_of(byte)).value_or(kNone);
    }
    if (spec.unknown_token && std::ranges::count(byte_ids_, kNone) > 0) {
        unknown_ = require_token(vocabulary, *spec.unknown_token, "unk_token");
    }

    std::uint32_t rank = 0;
    for (const auto& [left, right] : spec.merges) {
        const Merge merge{require_token(vocabulary, left, "a merge"),
                          require_token(vocabulary, right, "a merge"),
                          require_token(vocabulary, left + right, "a merge"), rank++};
        merges_[slot_of(merge.left, merge.right)] = merge;
    }

    if (spec.ignore_merges) {
        whole_words_.reserve(vocabulary.size());
        for (const auto& [spelling, id] : vocabulary) {
            if (auto bytes = bytes_from_spelling(spelling)) {
                whole_words_.emplace(std::move(*bytes), id);
            }
        }
    }
}

void Bpe::Scratch::make_room(std::size_t word_bytes, Meter& meter) {
    // Each merge takes one pair from the queue and offers two, so it at most doubles.
    constexpr std::size_t kBytesEach = sizeof(Symbol) + 2 * sizeof(std::uint64_t);
    constexpr std::size_t kLeastRoom = 64;

    if (word_bytes > symbols.capacity()) {
        const std::size_t room = std::max(word_bytes, kLeastRoom);
        meter.spend((room - symbols.capacity()) * kBytesEach);
        *this = {};
        symbols.reserve(room);
        queue.reserve(2 * room);
    }
}

void Bpe::encode(std::string_view word, Scratch& scratch, std::vector<TokenId>& ids,
                 Meter& meter) const {
    meter.advance(word.size());
    if (const auto id = find_token(whole_words_, word)) {
        ids.push_back(*id);
        return;
    }
    scratch.make_room(word.size(), meter);
    spell_out(word, scratch.symbols, meter);
    merge_all(word, scratch, meter);
    for (const Symbol& symbol : scratch.symbols) {
        if (symbol.id != kNone) {
            ids.push_back(symbol.id);
        }
    }
}

/// The slot that holds the pair, or the empty one where it belongs.
std::size_t Bpe::slot_of(TokenId left, TokenId right) const {
    const std::uint64_t pair = (static_cast<std::uint64_t>(left) << 24) ^ right;
    const std::size_t mask = merges_.size() - 1;
    for (std::size_t slot = (pair * 0x9E3779B97F4A7C15) >> 36;; ++slot) {
        const Merge& merge = merges_[slot & mask];
        if ((merge.left == left && merge.right == right) || merge.left == kNone) {
            return slot & mask;
        }
    }
}

/// The merge of the symbol at `position` with the next. It has no result if there is none.
Bpe::Merge Bpe::merge_at(std::string_view word, const std::vector<Symbol>& symbols,
                         std::int32_t position) const {
    if (position == kNone || symbols[position].id == kNone || symbols[position].next == kNone) {
        return {};
    }
    const Symbol& left = symbols[position];
    const Symbol& right = symbols[left.next];
    if (!ids_are_ranks_) {
        return merges_[slot_of(left.id, right.id)];
    }
    // Such a vocabulary has every byte, so a symbol's position is its offset in the word.
    const std::size_t end = right.next == kNone ? word.size() : right.next;
    const TokenId id =
        find_token(whole_words_, word.substr(position, end - position)).value_or(kNone);
    return {left.id, right.id, id, static_cast<std::uint32_t>(id)};
}

/// A byte that the vocabulary lacks becomes the unknown token, or is dropped if there is none.
void Bpe::spell_out(std::string_view word, std::vector<Symbol>& symbols, Meter& meter) const {
    symbols.clear();
    bool after_unknown = false;
    for (const char byte : word) {
        meter.advance(1);
        const TokenId id = byte_ids_[static_cast<unsigned char>(byte)];
        const bool known = id != kNone;
        if (known || (unknown_ != kNone && !(fuse_unknown_ && after_unknown))) {
            const auto position = static_cast<std::int32_t>(symbols.size());
            symbols.push_back({known ? id : unknown_, position - 1, position + 1});
        }
        after_unknown = !known;
    }
    if (!symbols.empty()) {
        symbols.back().next = kNone;
    }
}

void Bpe::merge_all(std::string_view word, Scratch& scratch, Meter& meter) const {
    std::vector<Symbol>& symbols = scratch.symbols;
    std::vector<std::uint64_t>& queue = scratch.queue;
    const auto offer = [&](std::int32_t position) {
        if (const Merge merge = merge_at(word, symbols, position); merge.result != kNone) {
            queue.push_back((static_cast<std::uint64_t>(merge.rank) << 32) | position);
            std::push_heap(queue.begin(), queue.end(), std::greater());
        }
    };
    for (std::int32_t position = 0; position < std::ssize(symbols); ++position) {
        meter.advance(1);
        offer(position);
    }

    while (!queue.empty()) {
        meter.advance(1);
        const std::uint64_t rank = queue.front() >> 32;
        const auto position = static_cast<std::int32_t>(queue.front());
        std::pop_heap(queue.begin(), queue.end(), std::greater());
        queue.pop_back();

        const Merge merge = merge_at(word, symbols, position);
        if (merge.result == kNone || merge.rank != rank) {
            continue;  // one of the pair has merged with something else since
        }
        Symbol& left = symbols[position];
        Symbol& right = symbols[left.next];
        left.id = merge.result;
        left.next = right.next;
        right.id = kNone;
        if (left.next != kNone) {
            symbols[left.next].previous = position;
        }
        offer(left.previous);
        offer(position);
    }
}

}  // namespace halfbyte
