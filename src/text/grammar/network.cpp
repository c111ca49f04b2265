#include "text/grammar/network.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <span>
#include <utility>

namespace halfbyte::grammar {
namespace {

constexpr std::size_t kLargestTable = 8'000'000;
constexpr int kNever = Count::kUnlimited;

// With its part of a deque's block.
constexpr std::size_t kNewLinkBytes = 13;

}  // namespace

template <class T>
void Network::make_room(std::vector<T>& values) {
    if (values.size() == values.capacity()) {
        const std::size_t before = values.capacity();
        const std::size_t after = before + before / 2 + 4;
        meter_->keep(after * sizeof(T) + kAroundBlock);
        values.reserve(after);
        meter_->memory.give(before * sizeof(T));
    }
}

int Network::add_rule(Count count) {
    make_room(rules_);
    const auto id = static_cast<int>(rules_.size());
    rules_.push_back({.count = count});
    rules_[id].start = add_node_to(id);
    rules_[id].end = add_node_to(id);
    return id;
}

int Network::add_node_to(int rule) {
    make_room(nodes_);
    nodes_.push_back({.rule = rule, .index = rules_[rule].nodes++});
    return static_cast<int>(nodes_.size()) - 1;
}

int Network::add_node(int sibling) {
    return add_node_to(nodes_[sibling].rule);
}

int Network::read(int from, Symbol first, Symbol last, int to) {
    to = to == kNew ? add_node(from) : to;
    meter_->keep(kNewLinkBytes);
    new_reads_.push_back({from, {first, last, to}});
    return to;
}

int Network::text(int from, std::string_view bytes, int to) {
    if (bytes.empty()) {
        return skip(from, to);
    }
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        const auto byte = static_cast<unsigned char>(bytes[i]);
        from = read(from, byte, byte, i + 1 == bytes.size() ? to : kNew);
    }
    return from;
}

int Network::call(int from, int rule, int to) {
    to = to == kNew ? add_node(from) : to;
    meter_->keep(kNewLinkBytes);
    new_jumps_.push_back({from, {rule, to}});
    return to;
}

int Network::counted(int from) {
    const int id = skip(from);
    nodes_[id].counts = true;
    return id;
}

int Network::gated(int from, Gate gate) {
    const int id = skip(from);
    nodes_[id].gate = gate;
    return id;
}

int Network::add_member(int from, Member member) {
    member.node = call(from, member.rule);
    Node& node = nodes_[member.node];
    Rule& rule = rules_[node.rule];
    node.counts = true;
    node.gate = Gate::member;
    node.member = static_cast<int>(rule.members.size());
    make_room(rule.members);
    rule.members.push_back(member);
    rule.required += member.required ? 1 : 0;
    return member.node;
}

Symbol Network::marker_symbol(std::string_view marker) {
    const auto index = std::ranges::find(markers_, marker) - markers_.begin();
    if (index == std::ssize(markers_)) {
        markers_.emplace_back(marker);
    }
    ensure(kFirstMarker + index < kEndToken, "a grammar has few markers");
    return static_cast<Symbol>(kFirstMarker + index);
}

std::string_view Network::marker_text(Symbol symbol) const {
    const int index = symbol - kFirstMarker;
    return index >= 0 && index < std::ssize(markers_) ? markers_[index] : std::string_view();
}

/// The table of counts knows nothing of gates, so it takes any member to repeat.
bool Network::has_enough_members(const Rule& rule) const {
    int lacking = rule.count.least;
    for (const Member& member : rule.members) {
        if (rules_[member.rule].possible) {
            lacking = member.repeats ? 0 : lacking - 1;
        } else if (member.required) {
            return false;
        }
    }
    return rule.members.empty() || (lacking <= 0 && rule.required <= rule.count.most);
}

bool Network::is_usable(const Jump& jump) const {
    return jump.rule == kNoRule || rules_[jump.rule].possible;
}

template <class T, class VisitAll>
Network::Lists<T> Network::gather(std::size_t numbers, Held& held,
                                  const VisitAll& visit_all) const {
    Lists<T> lists;
    held.add((numbers + 2) * sizeof(int) + 2 * kAroundBlock);
    lists.starts.resize(numbers + 2);
    visit_all([&](int number, const T& /*value*/) {
        meter_->time.spend(1);
        ++lists.starts[number + 2];
    });
    std::partial_sum(lists.starts.begin(), lists.starts.end(), lists.starts.begin());

    // Filling a list moves the number after its own from its start to its end.
    held.add(lists.starts.back() * sizeof(T));
    lists.all.resize(lists.starts.back());
    visit_all([&](int number, const T& value) {
        meter_->time.spend(1);
        lists.all[lists.starts[number + 1]++] = value;
    });
    return lists;
}

/// Shortest paths back from the end, in one layer for each need. Entering a counting node costs
/// one, and leads to the layer below.
std::vector<int> Network::find_fewest(const Rule& rule, std::span<const int> ids) const {
    const std::size_t size = ids.size();
    const std::size_t layers = static_cast<std::size_t>(rule.count.least) + 1;
    if (size * layers > kLargestTable) {
        fail("a minLength, minItems or minProperties of {} is too large to enforce",
             rule.count.least);
    }

    Held held(meter_->memory);
    const Lists<int> sources = gather<int>(size, held, [&](const auto& add) {
        for (const int id : ids) {
            for (const Read& read : reads(id)) {
                add(nodes_[read.target].index, nodes_[id].index);
            }
            for (const Jump& jump : jumps(id)) {
                if (is_usable(jump)) {
                    add(nodes_[jump.target].index, nodes_[id].index);
                }
            }
        }
    });
    held.add(sources.all.size() * 4 * sizeof(int));  // the queues

    meter_->keep(size * layers * sizeof(int) + kAroundBlock);
    std::vector<int> fewest(size * layers, kNever);
    using Reached = std::pair<int, int>;  // a count, and a node's index
    std::priority_queue<Reached, std::vector<Reached>, std::greater<>> reached;
    std::vector<Reached> for_next_layer;
    for (const int id : ids) {
        if (id == rule.end || nodes_[id].decisive) {
            for_next_layer.emplace_back(0, nodes_[id].index);
        }
    }
    for (std::size_t need = 0; need < layers; ++need) {
        for (const Reached& seed : std::exchange(for_next_layer, {})) {
            reached.push(seed);
        }
        while (!reached.empty()) {
            const auto [count, index] = reached.top();
            reached.pop();
            meter_->time.spend(4);
            if (fewest[need * size + index] != kNever) {
                continue;
            }
            fewest[need * size + index] = count;
            const bool counts = nodes_[ids[index]].counts;
            for (const int source : sources.of(index)) {
                if (counts) {
                    for_next_layer.emplace_back(count + 1, source);
                }
                if (!counts || need == 0) {
                    reached.emplace(count + (counts ? 1 : 0), source);
                }
            }
        }
    }
    return fewest;
}

void Network::finish() {
    Held links(meter_->memory);
    const auto by_node = [&]<class Link>(std::deque<std::pair<int, Link>>& made) {
        Lists<Link> lists = gather<Link>(nodes_.size(), links, [&](const auto& add) {
            for (const auto& [from, link] : made) {
                add(from, link);
            }
        });
        meter_->memory.give(std::exchange(made, {}).size() * kNewLinkBytes);
        return lists;
    };
    reads_ = by_node(new_reads_);
    jumps_ = by_node(new_jumps_);

    find_possible_rules();
    remove_dead_links();
    has_distinct_items_ = std::ranges::any_of(nodes_, &Node::opens_distinct);

    bytes_ = reads_.bytes() + jumps_.bytes() + nodes_.capacity() * sizeof(Node) +
             rules_.capacity() * sizeof(Rule);
    for (Rule& rule : rules_) {
        if (rule.count.is_free()) {
            rule.fewest = std::vector<int>();
        }
        bytes_ += rule.fewest.size() * sizeof(int) + rule.members.capacity() * sizeof(Member) +
                  (rule.fewest.empty() && rule.members.empty() ? 0 : 2 * kAroundBlock);
    }
    meter_ = nullptr;
}

/// A rule is looked at again whenever one that it calls turns out to be possible.
void Network::find_possible_rules() {
    Held held(meter_->memory);
    const Lists<int> nodes = gather<int>(rules_.size(), held, [&](const auto& add) {
        for (int id = 0; id < std::ssize(nodes_); ++id) {
            add(nodes_[id].rule, id);
        }
    });
    const Lists<int> callers = gather<int>(rules_.size(), held, [&](const auto& add) {
        for (const Jump& jump : jumps_.all) {
            if (jump.rule != kNoRule) {
                add(jump.rule, nodes_[jump.target].rule);
            }
        }
    });

    std::vector<bool> stale(rules_.size(), true);
    while (std::find(stale.begin(), stale.end(), true) != stale.end()) {
        for (int id = static_cast<int>(rules_.size()) - 1; id >= 0; --id) {
            meter_->time.spend(1);
            if (!stale[id]) {
                continue;
            }
            stale[id] = false;
            Rule& rule = rules_[id];
            const std::size_t old = std::exchange(rule.fewest, {}).size();
            meter_->memory.give(old == 0 ? 0 : old * sizeof(int) + kAroundBlock);
            rule.fewest = find_fewest(rule, nodes.of(id));
            if (!rule.possible && can_end(rule.start, 0) && has_enough_members(rule)) {
                rule.possible = true;
                for (const int caller : callers.of(id)) {
                    stale[caller] = true;
                }
            }
        }
    }
}

void Network::remove_dead_links() {
    const auto is_live = [&](int id) {
        const Node& target = nodes_[id];
        return rules_[target.rule].fewest[target.index] != kNever;
    };
    const auto keep_if = [&](auto& links, const auto& is_kept) {
        int kept = 0;
        for (std::size_t node = 0, link = 0; node < nodes_.size(); ++node) {
            meter_->time.spend(1);
            for (; std::cmp_less(link, links.starts[node + 1]); ++link) {
                if (is_kept(links.all[link])) {
                    links.all[kept++] = links.all[link];
                }
            }
            links.starts[node + 1] = kept;
        }
    };
    keep_if(reads_, [&](const Read& read) { return is_live(read.target); });
    keep_if(jumps_, [&](const Jump& jump) { return is_usable(jump) && is_live(jump.target); });
}

bool Network::can_end(int node, int count) const {
    const Rule& rule = rules_[nodes_[node].rule];
    if (rule.fewest.empty()) {
        return true;
    }
    const std::size_t need = std::max(rule.count.least - count, 0);
    const int more = rule.fewest[need * rule.nodes + nodes_[node].index];
    return more != kNever && more <= rule.count.most - count;
}

}  // namespace halfbyte::grammar
