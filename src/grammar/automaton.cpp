#include "grammar/automaton.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "grammar/char_set.h"

namespace halfbyte::grammar {
namespace {

constexpr std::size_t kBytesAroundSet = 128;

bool may_begin_plain_text(const Network::Read& read) {
    return read.first <= kLastByte &&
           std::ranges::any_of(plain_chars().ranges(), [&](const CharRange& plain) {
               return plain.first <= read.last && read.first <= plain.last;
           });
}

}  // namespace

Automaton::Automaton(const Network& network) : network_(network) {
    state_of(set_of({}));
    ensure(state_of(set_of(closure({{network.start(0)}}))) == kStart, "a grammar allows something");
}

Automaton::State Automaton::work_out(State state, Symbol symbol) {
    // The symbols from `first` to `last` are read just as this one is.
    int first = 0;
    int last = kSymbols - 1;
    Places moved;
    for (const Place& place : *sets_[states_[state]->set]) {
        for (const Network::Read& read : network_.node(place.node).reads) {
            if (read.last < symbol) {
                first = std::max(first, read.last + 1);
            } else if (read.first > symbol) {
                last = std::min(last, read.first - 1);
            } else {
                first = std::max<int>(first, read.first);
                last = std::min<int>(last, read.last);
                moved.push_back({read.target, place.count, place.returns});
            }
        }
    }
    const auto is_decisive = [&](const Place& place) { return network_.node(place.node).decisive; };
    if (std::ranges::any_of(moved, is_decisive)) {
        std::erase_if(moved, std::not_fn(is_decisive));
    }

    const State target = state_of(set_of(closure(std::move(moved))));
    std::fill(states_[state]->next.begin() + first, states_[state]->next.begin() + last + 1,
              target);
    return target;
}

/// Enters the pending places, and returns all that can read a symbol next.
Automaton::Places Automaton::closure(Places pending) {
    std::set<Place> seen;
    Places readers;
    while (!pending.empty()) {
        Place place = pending.back();
        pending.pop_back();
        const Network::Node& node = network_.node(place.node);
        const Network::Rule& rule = network_.rule(node.rule);

        // Without a limit, all counts that are high enough are the same.
        if (node.counts && (rule.count.is_limited() || place.count < rule.count.least)) {
            ++place.count;
        }
        if (!network_.can_end(place.node, place.count) || !seen.insert(place).second) {
            continue;
        }

        if (!node.reads.empty()) {
            readers.push_back(place);
        }
        if (place.node == rule.end) {
            pending.insert(pending.end(), sets_[place.returns]->begin(),
                           sets_[place.returns]->end());
        }
        for (const Network::Jump& jump : node.jumps) {
            const Place after = {jump.target, place.count, place.returns};
            if (jump.rule == Network::kNoRule) {
                pending.push_back(after);
            } else if (network_.can_end(after.node, after.count)) {
                pending.push_back({network_.start(jump.rule), 0, set_of({after})});
            }
        }
    }
    merge_stacks(readers);
    return readers;
}

/// Makes one place of those that differ only in where they return to.
void Automaton::merge_stacks(Places& places) {
    std::ranges::sort(places);
    Places merged;
    for (auto first = places.begin(); first != places.end();) {
        const auto end = std::find_if(first, places.end(), [&](const Place& place) {
            return place.node != first->node || place.count != first->count;
        });
        merged.push_back(*first);
        if (end - first > 1) {
            Places returns;
            for (auto place = first; place != end; ++place) {
                std::ranges::copy(*sets_[place->returns], std::back_inserter(returns));
            }
            merged.back().returns = set_of(std::move(returns));
        }
        first = end;
    }
    places = std::move(merged);
}

int Automaton::set_of(Places places) {
    std::ranges::sort(places);
    places.erase(std::ranges::unique(places).begin(), places.end());
    const auto [entry, added] = set_ids_.try_emplace(std::move(places), sets_.size());
    if (added) {
        sets_.push_back(&entry->first);
        states_of_sets_.push_back(kUnknown);
        bytes_ += kBytesAroundSet + entry->first.capacity() * sizeof(Place);
    }
    return entry->second;
}

Automaton::State Automaton::state_of(int set) {
    if (states_of_sets_[set] == kUnknown) {
        states_of_sets_[set] = states();
        Known& known = *states_.emplace_back(std::make_unique<Known>(Known{.set = set}));
        for (const Place& place : *sets_[set]) {
            const Network::Node& node = network_.node(place.node);
            known.reasoning = known.reasoning || node.reasoning;
            for (const Network::Read& read : node.reads) {
                std::fill_n(known.next.begin() + read.first, read.last - read.first + 1, kUnknown);
            }
        }
        bytes_ += sizeof(Known);
    }
    return states_of_sets_[set];
}

std::optional<int> Automaton::plain_room(State state, int enough) const {
    std::optional<int> room;
    bool has_other_ways = false;
    for (const Place& place : *sets_[states_[state]->set]) {
        const Network::Node& node = network_.node(place.node);
        if (node.takes_plain_text) {
            room = std::max(room.value_or(0), network_.rule(node.rule).count.most - place.count);
        } else if (std::ranges::any_of(node.reads, may_begin_plain_text)) {
            if (node.rule == 0) {
                return std::nullopt;  // Plain text may complete a marker, which ends free text.
            }
            has_other_ways = true;
        }
    }
    if (room >= enough) {
        return enough;
    }
    return has_other_ways ? std::nullopt : room;
}

Automaton::State Automaton::import(const Automaton& other, State state) {
    const int top = other.states_[state]->set;
    std::map<int, int> ids = {{top, 0}};
    for (std::vector<int> pending = {top}; !pending.empty();) {
        const Places& places = *other.sets_[pending.back()];
        pending.pop_back();
        for (const Place& place : places) {
            if (ids.try_emplace(place.returns).second) {
                pending.push_back(place.returns);
            }
        }
    }

    // A set is younger than those that it returns to.
    for (auto& [theirs, ours] : ids) {
        Places places = *other.sets_[theirs];
        for (Place& place : places) {
            place.returns = ids.at(place.returns);
        }
        ours = set_of(std::move(places));
    }
    return state_of(ids.at(top));
}

}  // namespace halfbyte::grammar
