#include "text/grammar/language.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "text/utf8.h"

namespace halfbyte::grammar {
namespace {

std::vector<bool> find_live_states(const std::vector<Language::State>& states) {
    std::vector<std::vector<int>> sources(states.size());
    std::vector<int> pending;
    for (int id = 0; id < std::ssize(states); ++id) {
        for (const Language::Move& move : states[id].moves) {
            sources[move.target].push_back(id);
        }
        if (states[id].accepts) {
            pending.push_back(id);
        }
    }

    return states_leading_to(std::move(pending), sources);
}

}  // namespace

std::vector<bool> states_leading_to(std::vector<int> goals,
                                    const std::vector<std::vector<int>>& sources) {
    std::vector<bool> leads(sources.size());
    while (!goals.empty()) {
        const int id = goals.back();
        goals.pop_back();
        if (!leads[id]) {
            leads[id] = true;
            goals.insert(goals.end(), sources[id].begin(), sources[id].end());
        }
    }
    return leads;
}

Language::Language(std::vector<State> states) {
    const std::vector<bool> live = find_live_states(states);
    std::vector<int> new_ids(states.size());
    for (int id = 0, kept = 0; id < std::ssize(states); ++id) {
        new_ids[id] = id == 0 || live[id] ? kept++ : -1;
    }

    for (int id = 0; id < std::ssize(states); ++id) {
        if (new_ids[id] < 0) {
            continue;
        }
        std::vector<Move> moves;
        for (const auto& [chars, target] : states[id].moves) {
            if (!live[target]) {
                continue;
            }
            if (!moves.empty() && moves.back().target == new_ids[target] &&
                moves.back().chars.last + 1 == chars.first) {
                moves.back().chars.last = chars.last;
            } else {
                moves.push_back({chars, new_ids[target]});
            }
        }
        states_.push_back({std::move(moves), states[id].accepts});
    }
}

std::size_t Language::bytes() const {
    std::size_t bytes = states_.capacity() * sizeof(State) + kAroundEntry;
    for (const State& state : states_) {
        bytes += state.moves.capacity() * sizeof(Move) + kAroundBlock;
    }
    return bytes;
}

const Language& Language::any_text() {
    static const Language any = [] {
        State state{.accepts = true};
        for (const CharSet all = CharSet::all(); const CharRange& range : all.ranges()) {
            state.moves.push_back({range, 0});
        }
        return Language(std::vector{state});
    }();
    return any;
}

Language Language::one_of(std::span<const std::string> texts, CompileMeter& meter) {
    std::vector<std::string_view> sorted(texts.begin(), texts.end());
    std::ranges::sort(sorted, [&](std::string_view one, std::string_view other) {
        meter.time.spend(4);
        return one < other;
    });

    // A state is a run of the sorted texts, and the length of the prefix that they share.
    using Run = std::tuple<std::size_t, std::size_t, std::size_t>;
    return explore(Run{0, sorted.size(), 0}, meter, [&](const Run& run, const auto& state_of) {
        auto [next, end, shared] = run;
        State state;
        for (; next < end && sorted[next].size() == shared; ++next) {
            state.accepts = true;
        }
        while (next < end) {
            const std::size_t first = next;
            const Utf8Char head = first_char(sorted[first].substr(shared));
            while (next < end && first_char(sorted[next].substr(shared)).code == head.code) {
                ++next;
            }
            state.moves.push_back(
                {{head.code, head.code}, state_of(Run{first, next, shared + head.size})});
        }
        return state;
    });
}

Language Language::intersect(const Language& other, CompileMeter& meter) const {
    using Pair = std::pair<int, int>;
    return explore(Pair{0, 0}, meter, [&](const Pair& pair, const auto& state_of) {
        const State& left = states_[pair.first];
        const State& right = other.states_[pair.second];
        State state{.accepts = left.accepts && right.accepts};
        auto a = left.moves.begin();
        auto b = right.moves.begin();
        while (a != left.moves.end() && b != right.moves.end()) {
            const CharRange both = {std::max(a->chars.first, b->chars.first),
                                    std::min(a->chars.last, b->chars.last)};
            if (both.first <= both.last) {
                state.moves.push_back({both, state_of(Pair{a->target, b->target})});
            }
            ++(a->chars.last < b->chars.last ? a : b);
        }
        return state;
    });
}

Language Language::unite(const Language& other, CompileMeter& meter) const {
    return complement(meter).intersect(other.complement(meter), meter).complement(meter);
}

Language Language::complement(CompileMeter& meter) const {
    std::vector<State> states = states_;
    const auto sink = static_cast<int>(states.size());
    states.emplace_back();
    for (State& state : states) {
        meter.time.spend(16 + 4 * state.moves.size());
        std::vector<CharRange> taken;
        taken.reserve(state.moves.size());
        for (const Move& move : state.moves) {
            taken.push_back(move.chars);
        }
        const CharSet others = ~CharSet(std::move(taken));
        for (const CharRange& range : others.ranges()) {
            state.moves.push_back({range, sink});
        }
        std::ranges::sort(state.moves, {}, [](const Move& move) { return move.chars.first; });
        state.accepts = !state.accepts;
    }
    return Language(std::move(states));
}

/// Moore's algorithm: states stay in one class until their moves tell them apart.
Language Language::minimal(CompileMeter& meter) const {
    const Held held(meter.memory, 4 * bytes() + states_.size() * kAroundEntry);
    std::vector<int> classes(states_.size());
    for (std::size_t count = 1;;) {
        std::map<std::vector<int>, int> ids;
        std::vector<int> finer;
        std::vector<State> merged;
        for (State state : states_) {
            meter.time.check();
            std::vector<int> signature = {state.accepts};
            for (Move& move : state.moves) {
                move.target = classes[move.target];
                const auto first = static_cast<int>(move.chars.first);
                if (signature.size() > 1 && signature.back() + 1 == first &&
                    signature.end()[-3] == move.target) {
                    signature.pop_back();
                } else {
                    signature.insert(signature.end(), {move.target, first});
                }
                signature.push_back(static_cast<int>(move.chars.last));
            }
            const auto [entry, added] = ids.try_emplace(std::move(signature), merged.size());
            if (added) {
                merged.push_back(std::move(state));
            }
            finer.push_back(entry->second);
        }
        if (std::exchange(count, merged.size()) == merged.size()) {
            return Language(std::move(merged));
        }
        classes = std::move(finer);
    }
}

bool Language::contains(std::string_view text) const {
    const State* state = states_.data();
    while (!text.empty()) {
        const Utf8Char head = first_char(text);
        const auto move = std::ranges::lower_bound(state->moves, head.code, {},
                                                   [](const Move& m) { return m.chars.last; });
        if (move == state->moves.end() || move->chars.first > head.code) {
            return false;
        }
        state = &states_[move->target];
        text.remove_prefix(head.size);
    }
    return state->accepts;
}

}  // namespace halfbyte::grammar
