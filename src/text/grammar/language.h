#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/char_set.h"
#include "text/grammar/compile_meter.h"

namespace halfbyte::grammar {

class TooManyStates : public Error {
public:
    using Error::Error;
};

/// Marks the states from which one of `goals` can be reached. `sources` lists those that move to
/// each.
std::vector<bool> states_leading_to(std::vector<int> goals,
                                    const std::vector<std::vector<int>>& sources);

/// A regular set of texts, as a deterministic automaton over characters. It starts in state 0, and
/// every move leads on to a state that accepts.
class Language {
public:
    struct Move {
        CharRange chars;
        int target = 0;
    };

    struct State {
        std::vector<Move> moves;  // in rising order
        bool accepts = false;
    };

    /// Visits all that can follow `start`. `describe(key, state_of)` returns a key's State, and
    /// calls `state_of(other_key)` for the targets.
    template <class Key, class Describe>
    static Language explore(const Key& start, CompileMeter& meter, const Describe& describe);

    static const Language& any_text();
    static Language one_of(std::span<const std::string> texts, CompileMeter& meter);

    Language intersect(const Language& other, CompileMeter& meter) const;
    Language unite(const Language& other, CompileMeter& meter) const;
    Language complement(CompileMeter& meter) const;

    /// With one state for all that accept the same texts.
    Language minimal(CompileMeter& meter) const;

    bool contains(std::string_view text) const;
    std::size_t bytes() const;
    bool is_empty() const { return !states_[0].accepts && states_[0].moves.empty(); }
    const std::vector<State>& states() const { return states_; }

private:
    static constexpr std::size_t kMaxStates = 50'000;
    static constexpr std::size_t kMaxMoves = 2'000'000;

    /// Room for a state as it is found, as it is kept, and in a complement.
    static std::size_t working_bytes(const State& state) {
        return 3 * (2 * sizeof(State) + kAroundBlock + 2 * state.moves.size() * sizeof(Move));
    }

    /// Drops the moves that lead nowhere.
    explicit Language(std::vector<State> states);

    std::vector<State> states_;
};

template <class Key, class Describe>
Language Language::explore(const Key& start, CompileMeter& meter, const Describe& describe) {
    Held held(meter.memory);
    std::map<Key, int> ids;
    std::vector<const Key*> keys;
    const auto state_of = [&](const Key& key) {
        const auto [entry, added] = ids.try_emplace(key, static_cast<int>(keys.size()));
        if (added) {
            held.add(kAroundEntry);
            keys.push_back(&entry->first);
        }
        return entry->second;
    };

    state_of(start);
    std::vector<State> states;
    for (std::size_t moves = 0; states.size() < keys.size(); moves += states.back().moves.size()) {
        meter.time.check();
        if (keys.size() > kMaxStates || moves > kMaxMoves) {
            throw TooManyStates("it needs too many states");
        }
        states.push_back(describe(*keys[states.size()], state_of));
        held.add(working_bytes(states.back()));
    }
    return Language(std::move(states));
}

}  // namespace halfbyte::grammar
