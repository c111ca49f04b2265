#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/automaton.h"
#include "text/grammar/distinct_items.h"
#include "text/grammar/output_grammar.h"
#include "text/grammar/vocabulary.h"

namespace halfbyte::grammar {

/// An automaton that reads whole tokens, and remembers each state's mask. A call that outruns its
/// time or memory throws, and leaves it correct. Not thread-safe.
class TokenAutomaton {
public:
    using State = Automaton::State;

    /// The first three must outlive it.
    TokenAutomaton(const OutputGrammar& grammar, const Vocabulary& vocabulary, Deadline& deadline,
                   Reservation reservation, std::size_t most_bytes);

    /// Where an output stands.
    struct Reading {
        State state = Automaton::kStart;
        DistinctItems items;
    };

    /// False, and the reading is spoilt, if the token is forbidden.
    bool read(Reading& reading, TokenId token);

    /// Nothing if no token may follow.
    std::optional<SharedMask> mask(const Reading& reading);
    std::optional<SharedMask> mask_of_only(TokenId token);

    // These only look up, for a reading outside any array whose items must differ.

    /// `kUnknown` too if the token opens such an array.
    State recall_state(State state, TokenId token) const;

    /// Null if it is not known, or if no token may follow.
    const SharedMask* recall_mask(State state) const;

    /// Makes some of the masks that are slow to make, nearest the start first.
    void warm_up();

    bool is_reasoning(State state) const { return automaton_.is_reasoning(state); }
    State import(const TokenAutomaton& other, State state) {
        return automaton_.import(other.automaton_, state);
    }

    /// Frees the steps and masks that it knows. After that its states can only be imported.
    void retire();

    /// Gives back what was reserved for work that has ended.
    void trim() { memory_.trim(); }
    std::size_t bytes() const { return memory_.used(); }
    std::size_t reserved_bytes() const { return memory_.reserved(); }

private:
    /// An index into `masks_`, or one of these.
    using MaskId = int;
    static constexpr MaskId kUnknownMask = -2;
    static constexpr MaskId kDeadEnd = -1;
    static constexpr MaskId kEveryToken = 0;

    struct StateMasks {
        MaskId wide = kUnknownMask;     // with tokens that repeat an item
        MaskId outside = kUnknownMask;  // without them, where no array of distinct items is open
    };

    std::optional<Symbol> symbol_of(TokenId token) const;
    bool read_text(Reading& reading, std::string_view text);
    bool read_byte(Reading& reading, char byte);
    bool can_differ(const Reading& reading);
    void forbid_repeats(const Reading& reading, TokenMask& mask);

    MaskId wide_mask(State state);
    MaskId outside_mask(State state);
    std::optional<SharedMask> mask_named(MaskId id) const;
    TokenMask find_mask(State state);
    void allow_readable(const TokenTrie& trie, State state, TokenMask& mask);
    MaskId id_of(TokenMask mask);

    const OutputGrammar& grammar_;
    const Vocabulary& vocabulary_;
    Deadline& deadline_;
    Account memory_;
    Automaton automaton_;

    std::pmr::vector<StateMasks> masks_of_states_;
    std::pmr::vector<SharedMask> masks_;  // all different
    HashIndex mask_ids_;
    std::size_t mask_bytes_ = 0;
};

}  // namespace halfbyte::grammar
