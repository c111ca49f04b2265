#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/compile_meter.h"
#include "text/grammar/count.h"

namespace halfbyte::grammar {

/// What an automaton reads: a byte, or one of the tokens that are not read as their bytes.
using Symbol = std::uint16_t;
inline constexpr Symbol kLastByte = 255;
inline constexpr Symbol kSilentToken = 256;  // one that adds no text
inline constexpr Symbol kFirstMarker = 257;
inline constexpr Symbol kEndToken = kFirstMarker + 8;
inline constexpr int kSymbols = kEndToken + 1;

/// A grammar, as rules that are small automata and may call each other.
class Network {
public:
    struct Read {
        Symbol first;
        Symbol last;
        int target;
    };

    /// It runs through a rule, or with `kNoRule` through nothing.
    struct Jump {
        int rule;
        int target;
    };
    static constexpr int kNoRule = -1;

    /// What a run through an object's rule must have written to enter a node.
    enum class Gate : std::uint8_t {
        open,
        member,    // anything but the node's own member, and it leaves room for the required ones
        more,      // so little that another member can follow
        complete,  // every required member
    };

    /// A property of an object. A run keeps the set of those that it has written, since a node for
    /// each such set would be too many.
    struct Member {
        int rule = 0;  // of its name and value
        bool required = false;
        bool repeats = false;  // it stands for many names
        int rank = kAnyRank;   // how many required members must precede it
        int node = 0;          // where it ends
    };
    static constexpr int kAnyRank = -1;

    struct Node {
        int rule = 0;
        int index = 0;  // in its rule

        int member = 0;  // in its rule, if that is its gate
        Gate gate = Gate::open;

        bool counts = false;     // entering it adds one to its rule's count
        bool decisive = false;   // reading into it ends every other reading of the text
        bool reasoning = false;  // the output is inside its reasoning

        /// Any plain characters may follow, as many as the count allows, and no more.
        bool takes_plain_text = false;

        /// It follows the bracket of an array whose items must differ, and has a read of its own.
        bool opens_distinct = false;
    };

    /// A run through a rule must enter as many counting nodes as `count` says. So a length costs
    /// no more nodes than any other string.
    struct Rule {
        Count count;
        int start = 0;
        int end = 0;
        int nodes = 0;  // how many

        std::vector<Member> members;
        int required = 0;  // of its members

        bool spells_markers = false;  // it reads a marker's token as that marker's bytes

        /// For each need up to `count.least`, then each node: the least count that meets the need
        /// on a way from the node to the end. Empty if the count is free.
        std::vector<int> fewest;
        bool possible = false;
    };

    /// The meter must last until `finish`.
    explicit Network(CompileMeter& meter) : meter_(&meter) {}

    int add_rule(Count count = {});

    /// A new node in the rule of `sibling`.
    int add_node(int sibling);

    // These link two nodes and return the second. Without `to`, it is a new one.
    static constexpr int kNew = -1;
    int read(int from, Symbol first, Symbol last, int to = kNew);
    int text(int from, std::string_view bytes, int to = kNew);
    int call(int from, int rule, int to = kNew);
    int skip(int from, int to = kNew) { return call(from, kNoRule, to); }

    /// A new counting node after `from`.
    int counted(int from);

    /// A new node after `from`, behind a gate.
    int gated(int from, Gate gate);

    /// Returns the new counting node in which the member ends.
    int add_member(int from, Member member);

    void let_spell_markers(int rule) { rules_[rule].spells_markers = true; }

    Symbol marker_symbol(std::string_view marker);

    /// Empty unless the symbol is a marker's.
    std::string_view marker_text(Symbol symbol) const;

    /// Removes the links from which no text leads to the end or to a decisive node.
    void finish();

    /// Whether a run that stands in `node` with this count can still end.
    bool can_end(int node, int count) const;

    Node& node(int id) { return nodes_[id]; }
    const Node& node(int id) const { return nodes_[id]; }

    // These need `finish`.
    std::span<const Read> reads(int node) const { return reads_.of(node); }
    std::span<const Jump> jumps(int node) const { return jumps_.of(node); }

    const Rule& rule(int id) const { return rules_[id]; }
    int start(int rule) const { return rules_[rule].start; }
    int end(int rule) const { return rules_[rule].end; }
    bool has_distinct_items() const { return has_distinct_items_; }
    std::size_t bytes() const { return bytes_; }

private:
    /// A list for each of some numbers, all in one block.
    template <class T>
    struct Lists {
        std::span<const T> of(int number) const {
            return {all.data() + starts[number], all.data() + starts[number + 1]};
        }
        std::size_t bytes() const {
            return starts.capacity() * sizeof(int) + all.capacity() * sizeof(T);
        }

        std::vector<int> starts;
        std::vector<T> all;
    };

    /// `visit_all(add)` calls `add(number, value)` for each value. It is run twice.
    template <class T, class VisitAll>
    Lists<T> gather(std::size_t numbers, Held& held, const VisitAll& visit_all) const;

    template <class T>
    void make_room(std::vector<T>& values);

    int add_node_to(int rule);
    void find_possible_rules();
    void remove_dead_links();
    bool is_usable(const Jump& jump) const;
    bool has_enough_members(const Rule& rule) const;
    std::vector<int> find_fewest(const Rule& rule, std::span<const int> ids) const;

    CompileMeter* meter_;

    // Links and the nodes that they leave, until `finish`.
    std::deque<std::pair<int, Read>> new_reads_;
    std::deque<std::pair<int, Jump>> new_jumps_;

    Lists<Read> reads_;
    Lists<Jump> jumps_;
    std::vector<Node> nodes_;
    std::vector<Rule> rules_;
    std::vector<std::string> markers_;
    bool has_distinct_items_ = false;
    std::size_t bytes_ = 0;
};

}  // namespace halfbyte::grammar
