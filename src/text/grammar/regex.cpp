#include "text/grammar/regex.h"

#include <algorithm>
#include <set>
#include <utility>

namespace halfbyte::grammar {
namespace {

constexpr int kMostNfaStates = 400'000;

// With its links, and its entry in a closure.
constexpr std::size_t kNfaStateBytes = 224;

/// Thompson's construction, made deterministic by following sets of states.
class RegexNfa {
public:
    /// Any text may precede or follow the match, at an end that is `loose`.
    RegexNfa(const RegexNode& regex, bool loose_start, bool loose_end, CompileMeter& meter)
        : meter_(meter), held_(meter.memory), loose_end_(loose_end) {
        const int start = add();
        if (loose_start) {
            link(start, start, Kind::chars, &all_);
        }
        final_ = after(regex, start);
        final_ = link(final_, add());
        if (loose_end) {
            link(final_, final_, Kind::chars, &all_);
        }
    }

    Language language() {
        // Only the first state is at the text's start, even if a later one has the same members.
        using Key = std::pair<bool, std::vector<int>>;
        const Key start = {true, closure({0}, true, false)};
        int newest = 0;
        return Language::explore(start, meter_, [&](const Key& key, const auto& state_of) {
            const auto& [at_start, members] = key;
            Language::State state{
                .accepts = std::ranges::binary_search(closure(members, at_start, true), final_)};

            Held held(meter_.memory);
            std::map<std::vector<int>, int> known;
            const std::vector<char32_t> cuts = cuts_of(members);
            for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
                const std::vector<int> moved = move(members, cuts[i]);
                if (moved.empty()) {
                    continue;
                }
                const auto [target, added] = known.try_emplace(moved);
                if (added) {
                    held.add(kAroundEntry + moved.size() * sizeof(int));
                    const Key next = {false, closure(moved, false, false)};
                    target->second = state_of(next);
                    if (target->second > newest) {
                        newest = target->second;
                        held_.add(next.second.size() * sizeof(int));
                    }
                }
                state.moves.push_back({{cuts[i], cuts[i + 1] - 1}, target->second});
            }
            return state;
        });
    }

private:
    using Kind = RegexNode::Kind;

    struct Link {
        Kind needs;  // `sequence` needs nothing
        const CharSet* chars;
        int target;
    };

    int add() {
        if (states_.size() >= kMostNfaStates) {
            fail("it needs more than {} states", kMostNfaStates);
        }
        meter_.time.spend(8);
        held_.add(kNfaStateBytes);
        states_.emplace_back();
        return static_cast<int>(states_.size()) - 1;
    }

    int link(int from, int to, Kind needs = Kind::sequence, const CharSet* chars = nullptr) {
        states_[from].push_back({needs, chars, to});
        return to;
    }

    /// Returns the state in which a match of `node` that begins in `from` ends.
    int after(const RegexNode& node, int from) {
        switch (node.kind) {
            case Kind::sequence:
                for (const RegexNode& part : node.parts) {
                    from = after(part, from);
                }
                return link(from, add());
            case Kind::choice: {
                const int end = add();
                for (const RegexNode& part : node.parts) {
                    link(after(part, from), end);
                }
                return end;
            }
            case Kind::repeat:
                return after_repeat(node, from);
            case Kind::ahead:
            case Kind::not_ahead:
                fail("a lookahead is supported only right after a leading '^'");
            default:
                return link(from, add(), node.kind, &node.chars);
        }
    }

    int after_repeat(const RegexNode& node, int from) {
        for (int i = 0; i < node.least; ++i) {
            from = after(node.parts[0], from);
        }
        const int end = add();
        if (node.most == RegexNode::kEndless) {
            from = link(from, add());
            link(after(node.parts[0], from), from);
        }
        for (int i = node.least; i < node.most; ++i) {
            link(from, end);
            from = after(node.parts[0], from);
        }
        return link(from, end);
    }

    /// Of the states that need no character to reach, those that bear on what follows; sorted.
    std::vector<int> closure(std::vector<int> pending, bool at_start, bool at_end) const {
        std::set<int> seen;
        for (const int id : pending) {
            meter_.time.spend(8);
            seen.insert(seen.end(), id);
        }
        std::vector<int> members;
        while (!pending.empty()) {
            const int id = pending.back();
            pending.pop_back();
            bool waits = id == final_;
            for (const Link& link : states_[id]) {
                meter_.time.spend(8);
                waits = waits || link.needs == Kind::chars || link.needs == Kind::text_end;
                const bool free = link.needs == Kind::sequence ||
                                  (link.needs == Kind::text_start && at_start) ||
                                  (link.needs == Kind::text_end && at_end);
                if (free && seen.insert(link.target).second) {
                    pending.push_back(link.target);
                }
            }
            if (waits) {
                members.push_back(id);
            }
        }
        if (loose_end_ && seen.contains(final_)) {
            return {final_};  // The search has succeeded, whatever comes.
        }
        std::ranges::sort(members);
        return members;
    }

    /// Between two cuts, all characters move these states alike.
    std::vector<char32_t> cuts_of(const std::vector<int>& members) const {
        Held held(meter_.memory);
        std::set<char32_t> cuts;
        std::set<const CharSet*> seen;  // A repeat has a state for each count, all with one set.
        for (const int id : members) {
            for (const Link& link : states_[id]) {
                if (link.needs != Kind::chars || !seen.insert(link.chars).second) {
                    continue;
                }
                for (const CharRange& range : link.chars->ranges()) {
                    meter_.time.spend(8);
                    cuts.insert({range.first, range.last + 1});
                    held.raise_to((cuts.size() + seen.size()) * kAroundEntry / 2);
                }
            }
        }
        return {cuts.begin(), cuts.end()};
    }

    std::vector<int> move(const std::vector<int>& members, char32_t code) const {
        std::vector<int> moved;
        for (const int id : members) {
            meter_.time.spend(states_[id].size());
            for (const Link& link : states_[id]) {
                if (link.needs == Kind::chars && link.chars->contains(code)) {
                    moved.push_back(link.target);
                }
            }
        }
        return moved;
    }

    CompileMeter& meter_;
    Held held_;
    CharSet all_ = CharSet::all();
    bool loose_end_;
    std::vector<std::vector<Link>> states_;  // the links that leave each
    int final_ = 0;
};

/// Removes the lookaheads at the start of the text, each of which is a condition on all of it.
std::vector<RegexNode> take_lookaheads(RegexNode& regex, bool anchored) {
    using Kind = RegexNode::Kind;
    std::vector<RegexNode> lookaheads;
    if (regex.kind != Kind::sequence) {
        return lookaheads;
    }
    for (RegexNode& part : regex.parts) {
        if (part.kind == Kind::text_start) {
            anchored = true;
        } else if (anchored && (part.kind == Kind::ahead || part.kind == Kind::not_ahead)) {
            lookaheads.push_back(std::exchange(part, {}));
        } else {
            break;
        }
    }
    return lookaheads;
}

Language regex_language(std::string_view source, bool loose, CompileMeter& meter) {
    Held held(meter.memory);
    RegexNode regex = parse_regex(source, meter, held);
    const std::vector<RegexNode> lookaheads = take_lookaheads(regex, !loose);
    Language language = RegexNfa(regex, loose, loose, meter).language();
    for (const RegexNode& lookahead : lookaheads) {
        const Held so_far(meter.memory, language.bytes());
        const Language found = RegexNfa(lookahead.parts[0], false, true, meter).language();
        const bool wanted = lookahead.kind == RegexNode::Kind::ahead;
        language = language.intersect(wanted ? found : found.complement(meter), meter);
    }
    return language;
}

}  // namespace

Language matched_by(std::string_view regex, CompileMeter& meter) {
    return regex_language(regex, false, meter);
}

Language matched_by_tree(const RegexNode& regex, CompileMeter& meter) {
    return RegexNfa(regex, false, false, meter).language();
}

Language containing_match(std::string_view regex, CompileMeter& meter) {
    return regex_language(regex, true, meter);
}

}  // namespace halfbyte::grammar
