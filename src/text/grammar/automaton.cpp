#include "text/grammar/automaton.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "text/grammar/char_set.h"

namespace halfbyte::grammar {
namespace {

bool may_begin_plain_text(const Network::Read& read) {
    return read.first <= kLastByte &&
           std::ranges::any_of(plain_chars().ranges(), [&](const CharRange& plain) {
               return plain.first <= read.last && read.first <= plain.last;
           });
}

}  // namespace

Automaton::Automaton(const Network& network, Deadline& deadline, Account& memory)
    : network_(network),
      deadline_(deadline),
      memory_(&memory),
      places_(memory_),
      sets_(memory_),
      set_ids_(memory_),
      steps_(memory_),
      states_(memory_) {
    state_of(set_of(Places(memory_)));
    Places start({{network.start(0)}}, memory_);
    ensure(state_of(set_of(closure(std::move(start)))) == kStart, "a grammar allows something");
}

Automaton::Places Automaton::copy_of(int set) const {
    deadline_.spend(sets_[set].places.size());
    return {sets_[set].places.begin(), sets_[set].places.end(), memory_};
}

Automaton::State Automaton::work_out(State state, Symbol symbol) {
    // The symbols from `first` to `last` are read just as this one is.
    int first = symbol > kLastByte ? symbol : 0;
    int last = symbol > kLastByte ? symbol : kLastByte;
    Places moved(memory_);
    for (const Place& place : places_of(state)) {
        const std::span<const Network::Read> reads = network_.reads(place.node);
        deadline_.spend(reads.size());
        for (const Network::Read& read : reads) {
            if (read.last < symbol) {
                first = std::max(first, read.last + 1);
            } else if (read.first > symbol) {
                last = std::min(last, read.first - 1);
            } else {
                first = std::max<int>(first, read.first);
                last = std::min<int>(last, read.last);
                moved.push_back(place.at(read.target));
            }
        }
    }
    const auto is_decisive = [&](const Place& place) { return network_.node(place.node).decisive; };
    if (std::ranges::any_of(moved, is_decisive)) {
        std::erase_if(moved, std::not_fn(is_decisive));
    }

    Places readers = closure(std::move(moved));
    if (const std::string_view marker = network_.marker_text(symbol); !marker.empty()) {
        std::ranges::copy(after_spelled(state, marker), std::back_inserter(readers));
    }

    const State target = state_of(set_of(std::move(readers)));
    std::fill(states_[state].next + first, states_[state].next + last + 1, target);
    return target;
}

/// Where the readings that take a marker for text stand after it.
Automaton::Places Automaton::after_spelled(State state, std::string_view marker) {
    Places inside = copy_of(states_[state].set);
    std::erase_if(inside, [&](const Place& place) {
        return !network_.rule(network_.node(place.node).rule).spells_markers;
    });
    state = state_of(set_of(std::move(inside)));
    for (const char byte : marker) {
        state = next(state, static_cast<unsigned char>(byte));
    }
    return copy_of(states_[state].set);
}

bool Automaton::may_enter(const Place& place) const {
    const Network::Node& node = network_.node(place.node);
    const Network::Rule& rule = network_.rule(node.rule);
    switch (node.gate) {
        case Network::Gate::member:
            return may_write(place, rule.members[node.member]);
        case Network::Gate::more:
            return std::ranges::any_of(rule.members, [&](const Network::Member& member) {
                deadline_.spend(2);
                return network_.rule(member.rule).possible && may_write(place, member);
            });
        case Network::Gate::complete:
            return place.required == rule.required;
        default:
            return true;
    }
}

bool Automaton::may_write(const Place& place, const Network::Member& member) const {
    const Network::Rule& rule = network_.rule(network_.node(place.node).rule);
    const int missing = rule.required - place.required;
    return (member.required || place.count + missing < rule.count.most) &&
           (member.rank == Network::kAnyRank || member.rank == place.required) &&
           !std::ranges::binary_search(sets_[place.written].places, Place{member.node});
}

void Automaton::record(Place& place, const Network::Member& member) {
    place.required += member.required ? 1 : 0;
    if (!member.repeats && member.rank == Network::kAnyRank) {
        Places written = copy_of(place.written);
        written.push_back({member.node});
        place.written = set_of(std::move(written));
    }
}

/// Enters the pending places, and returns all that can read a symbol next.
Automaton::Places Automaton::closure(Places pending) {
    Places seen(memory_);
    HashIndex seen_ids(memory_);
    const auto is_new = [&](const Place& place) {
        const std::uint32_t hash = hash_of(std::span(&place, 1));
        if (seen_ids.find(hash, [&](int id) { return seen[id] == place; }) != HashIndex::kAbsent) {
            return false;
        }
        seen_ids.add(hash, static_cast<int>(seen.size()));
        seen.push_back(place);
        return true;
    };

    Places readers(memory_);
    Calls calls(memory_);
    while (!pending.empty() || !calls.empty()) {
        if (pending.empty()) {
            enter_rules(calls, pending);
        }
        deadline_.spend(8);
        Place place = pending.back();
        pending.pop_back();
        const Network::Node& node = network_.node(place.node);
        const Network::Rule& rule = network_.rule(node.rule);

        if (node.gate == Network::Gate::member) {
            record(place, rule.members[node.member]);
        }
        // Without a limit, all counts that are high enough are the same.
        if (node.counts && (rule.count.is_limited() || place.count < rule.count.least)) {
            ++place.count;
        }
        if (!network_.can_end(place.node, place.count) || !is_new(place)) {
            continue;
        }

        if (!network_.reads(place.node).empty()) {
            readers.push_back(place);
        }
        if (place.node == rule.end) {
            const std::span<const Place> returns = sets_[place.returns].places;
            deadline_.spend(returns.size());
            pending.insert(pending.end(), returns.begin(), returns.end());
        }
        for (const Network::Jump& jump : network_.jumps(place.node)) {
            deadline_.spend(2);
            const Place after = place.at(jump.target);
            if (!may_enter(after)) {
                continue;
            }
            if (jump.rule == Network::kNoRule) {
                pending.push_back(after);
            } else if (network_.can_end(after.node, after.count)) {
                calls.push_back({jump.rule, after});
            }
        }
    }
    merge_stacks(readers);
    return readers;
}

/// All who call a rule enter it as one. If each did so alone, n callers of a rule with n
/// alternatives would make n * n places.
void Automaton::enter_rules(Calls& calls, Places& pending) {
    std::ranges::sort(calls, [&](const Call& one, const Call& other) {
        deadline_.spend(1);
        return one.rule < other.rule;
    });
    for (auto call = calls.begin(); call != calls.end();) {
        const int rule = call->rule;
        Places returns(memory_);
        for (; call != calls.end() && call->rule == rule; ++call) {
            returns.push_back(call->after);
        }
        pending.push_back({.node = network_.start(rule), .returns = set_of(std::move(returns))});
    }
    calls.clear();
}

/// Makes one place of those that differ only in where they return to.
void Automaton::merge_stacks(Places& places) {
    const auto position = [](const Place& place) {
        return std::tie(place.node, place.count, place.written, place.required);
    };
    sort(places);
    Places merged(memory_);
    for (auto first = places.begin(); first != places.end();) {
        const auto end = std::find_if(first, places.end(), [&](const Place& place) {
            return position(place) != position(*first);
        });
        merged.push_back(*first);
        if (end - first > 1) {
            Places returns(memory_);
            for (auto place = first; place != end; ++place) {
                const std::span<const Place> own = sets_[place->returns].places;
                deadline_.spend(own.size());
                returns.insert(returns.end(), own.begin(), own.end());
            }
            merged.back().returns = set_of(std::move(returns));
        }
        first = end;
    }
    places = std::move(merged);
}

void Automaton::sort(Places& places) {
    std::ranges::sort(places, [&](const Place& one, const Place& other) {
        deadline_.spend(1);
        return one < other;
    });
}

int Automaton::set_of(Places places) {
    sort(places);
    places.erase(std::ranges::unique(places).begin(), places.end());

    deadline_.spend(8 + places.size());
    const std::uint32_t hash = hash_of<Place>(places);
    int set =
        set_ids_.find(hash, [&](int id) { return std::ranges::equal(sets_[id].places, places); });
    if (set == HashIndex::kAbsent) {
        set = static_cast<int>(sets_.size());
        sets_.push_back({places_.add(places)});
        set_ids_.add(hash, set);
    }
    return set;
}

Automaton::State Automaton::state_of(int set) {
    if (sets_[set].state != kUnknown) {
        return sets_[set].state;
    }
    Known known{.set = set};
    std::array<State, kSymbols> next{};
    for (const Place& place : sets_[set].places) {
        const Network::Node& node = network_.node(place.node);
        known.reasoning = known.reasoning || node.reasoning;
        known.opens_distinct = known.opens_distinct || node.opens_distinct;
        if (network_.rule(node.rule).spells_markers) {
            std::fill_n(next.begin() + kFirstMarker, kEndToken - kFirstMarker, kUnknown);
        }
        for (const Network::Read& read : network_.reads(place.node)) {
            deadline_.spend(2);
            std::fill_n(next.begin() + read.first, read.last - read.first + 1, kUnknown);
        }
    }
    known.next = steps_.add(next).data();
    states_.push_back(known);
    return sets_[set].state = static_cast<State>(states_.size()) - 1;
}

void Automaton::retire() {
    steps_ = Arena<State>(memory_);
}

std::optional<int> Automaton::plain_room(State state, int enough) const {
    std::optional<int> room;
    bool has_other_ways = false;
    for (const Place& place : places_of(state)) {
        deadline_.spend(network_.reads(place.node).size());
        const Network::Node& node = network_.node(place.node);
        if (node.takes_plain_text) {
            room = std::max(room.value_or(0), network_.rule(node.rule).count.most - place.count);
        } else if (std::ranges::any_of(network_.reads(place.node), may_begin_plain_text)) {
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
    const int top = other.states_[state].set;
    std::pmr::map<int, int> ids({{top, 0}}, memory_);
    for (std::pmr::vector<int> pending({top}, memory_); !pending.empty();) {
        const std::span<const Place> places = other.sets_[pending.back()].places;
        pending.pop_back();
        for (const Place& place : places) {
            deadline_.spend(16);
            for (const int set : {place.returns, place.written}) {
                if (ids.try_emplace(set).second) {
                    pending.push_back(set);
                }
            }
        }
    }

    // A set is younger than those that its places name.
    for (auto& [theirs, ours] : ids) {
        const std::span<const Place> own = other.sets_[theirs].places;
        Places places(own.begin(), own.end(), memory_);
        for (Place& place : places) {
            deadline_.spend(16);
            place.returns = ids.at(place.returns);
            place.written = ids.at(place.written);
        }
        ours = set_of(std::move(places));
    }
    return state_of(ids.at(top));
}

}  // namespace halfbyte::grammar
