#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "grammar/count.h"
#include "grammar/deadline.h"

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

    struct Node {
        std::vector<Read> reads;
        std::vector<Jump> jumps;
        int rule = 0;
        int index = 0;  // in its rule

        bool counts = false;     // entering it adds one to its rule's count
        bool decisive = false;   // reading into it ends every other reading of the text
        bool reasoning = false;  // the output is inside its reasoning

        /// Any plain characters may follow, as many as the count allows, and no more.
        bool takes_plain_text = false;
    };

    /// A run through a rule must enter as many counting nodes as `count` says. So a length costs
    /// no more nodes than any other string.
    struct Rule {
        Count count;
        int start = 0;
        int end = 0;
        std::vector<int> nodes;

        /// For each need up to `count.least`, then each node: the least count that meets the need
        /// on a way from the node to the end. Empty if the count is free.
        std::vector<int> fewest;
        bool possible = false;
    };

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

    /// Removes the links from which no text leads to the end or to a decisive node.
    void finish(const Deadline& deadline);

    /// Whether a run that stands in `node` with this count can still end.
    bool can_end(int node, int count) const;

    Node& node(int id) { return nodes_[id]; }
    const Node& node(int id) const { return nodes_[id]; }
    const Rule& rule(int id) const { return rules_[id]; }
    int start(int rule) const { return rules_[rule].start; }
    int end(int rule) const { return rules_[rule].end; }
    std::size_t bytes() const { return bytes_; }

private:
    int add_node_to(int rule);
    bool is_usable(const Jump& jump) const;
    std::vector<int> find_fewest(const Rule& rule) const;

    std::vector<Node> nodes_;
    std::vector<Rule> rules_;
    std::size_t bytes_ = 0;
};

}  // namespace halfbyte::grammar
