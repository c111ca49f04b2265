#pragma once

#include <compare>
#include <optional>
#include <span>
#include <vector>

#include "text/grammar/arena.h"
#include "text/grammar/hash_index.h"
#include "text/grammar/network.h"

namespace halfbyte::grammar {

/// Runs a network as a pushdown automaton, and remembers each step that it has worked out. A state
/// holds every reading of the text so far with its stack, so after the first time a symbol costs
/// one look-up. A call that outruns its time or memory throws, and leaves it correct. Not
/// thread-safe.
class Automaton {
public:
    using State = int;
    static constexpr State kDead = 0;
    static constexpr State kStart = 1;
    static constexpr State kUnknown = -1;

    /// All three must outlive it.
    Automaton(const Network& network, Deadline& deadline, Account& memory);

    /// `kUnknown` if it has not been worked out.
    State recall(State state, Symbol symbol) const { return states_[state].next[symbol]; }

    State next(State state, Symbol symbol) {
        const State known = recall(state, symbol);
        return known != kUnknown ? known : work_out(state, symbol);
    }

    bool is_reasoning(State state) const { return states_[state].reasoning; }

    /// Whether the last symbol may have opened an array whose items must differ.
    bool opens_distinct(State state) const { return states_[state].opens_distinct; }

    /// If any plain text may follow up to some length, and none beyond: that length, in characters.
    /// It is exact only below `enough`.
    std::optional<int> plain_room(State state, int enough) const;

    /// This automaton's name for a state of another, on the same network.
    State import(const Automaton& other, State state);

    /// Frees the steps that it knows. After that its states can only be imported.
    void retire();

private:
    /// A place in a rule. Where to go on when the rule ends is a set of such places, so readings
    /// share their stacks, and an ambiguous schema cannot multiply them.
    struct Place {
        int node = 0;
        int count = 0;

        // In an object: the set of the nodes that ended its members, and how many were required.
        int written = 0;
        int required = 0;

        int returns = 0;  // a set's id. It is last, so places that differ only in it sort together

        Place at(int other) const { return {other, count, written, required, returns}; }
        auto operator<=>(const Place&) const = default;
    };
    using Places = std::pmr::vector<Place>;

    struct Call {
        int rule = 0;
        Place after;
    };
    using Calls = std::pmr::vector<Call>;

    struct Set {
        std::span<const Place> places;  // sorted
        State state = kUnknown;
    };

    struct Known {
        int set = 0;
        bool reasoning = false;
        bool opens_distinct = false;
        State* next = nullptr;  // for each symbol
    };

    State work_out(State state, Symbol symbol);
    Places copy_of(int set) const;
    std::span<const Place> places_of(State state) const { return sets_[states_[state].set].places; }
    Places after_spelled(State state, std::string_view marker);
    bool may_enter(const Place& place) const;
    bool may_write(const Place& place, const Network::Member& member) const;
    void record(Place& place, const Network::Member& member);
    Places closure(Places pending);
    void enter_rules(Calls& calls, Places& pending);
    void merge_stacks(Places& places);
    void sort(Places& places);
    int set_of(Places places);
    State state_of(int set);

    const Network& network_;
    Deadline& deadline_;
    Account* memory_;

    Arena<Place> places_;
    std::pmr::vector<Set> sets_;
    HashIndex set_ids_;

    Arena<State> steps_;
    std::pmr::vector<Known> states_;
};

}  // namespace halfbyte::grammar
