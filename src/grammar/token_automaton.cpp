#include "grammar/token_automaton.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <set>
#include <string_view>

namespace halfbyte::grammar {
namespace {

// What warming up may spend.
constexpr std::size_t kWarmStates = 1500;
constexpr int kWarmMasks = 24;

// A state that reads fewer characters than this allows few tokens, and so is quick.
constexpr int kManyCharacters = 20;

}  // namespace

TokenAutomaton::TokenAutomaton(const OutputGrammar& grammar, const Vocabulary& vocabulary)
    : grammar_(grammar), vocabulary_(vocabulary), automaton_(grammar.network) {}

TokenAutomaton::State TokenAutomaton::next(State state, TokenId token) {
    if (const auto symbol = grammar_.symbols.find(token); symbol != grammar_.symbols.end()) {
        return automaton_.next(state, symbol->second);
    }
    const std::string_view text = vocabulary_.text_of(token);
    if (text.empty()) {
        return automaton_.next(state, kSilentToken);
    }
    for (const char byte : text) {
        state = automaton_.next(state, static_cast<unsigned char>(byte));
    }
    return state;
}

SharedMask TokenAutomaton::mask(State state) {
    const auto [entry, added] = masks_.try_emplace(state);
    if (added) {
        entry->second = shared(find_mask(state));
    }
    return entry->second;
}

SharedMask TokenAutomaton::mask_of_only(TokenId token) {
    TokenMask mask = vocabulary_.plain(0);
    set_allowed(mask, token);
    return shared(std::move(mask));
}

TokenMask TokenAutomaton::find_mask(State state) {
    const std::optional<int> room = automaton_.plain_room(state, Vocabulary::kLongestPlain);
    TokenMask mask = vocabulary_.plain(room.value_or(0));
    allow_readable(room ? vocabulary_.not_plain() : vocabulary_.all(), state, mask);

    if (automaton_.next(state, kSilentToken) != Automaton::kDead) {
        std::ranges::transform(mask, vocabulary_.silent(), mask.begin(), std::bit_or());
    }
    for (const auto& [token, symbol] : grammar_.symbols) {
        if (token >= 0 && token < vocabulary_.size()) {
            set_allowed(mask, token, automaton_.next(state, symbol) != Automaton::kDead);
        }
    }
    return mask;
}

void TokenAutomaton::allow_readable(const TokenTrie& trie, State state, TokenMask& mask) {
    std::vector<State> path(trie.longest + 1);
    path[0] = state;
    for (std::size_t i = 0; i < trie.nodes.size();) {
        const TokenTrie::Node& node = trie.nodes[i];
        const State reached = automaton_.next(path[node.depth], node.byte);
        if (reached == Automaton::kDead) {
            i = node.after;
            continue;
        }
        if (node.token != TokenTrie::kNoToken) {
            set_allowed(mask, node.token);
        }
        path[node.depth + 1] = reached;
        ++i;
    }
}

/// Many states have the same mask, such as those far from the end of a bounded string.
SharedMask TokenAutomaton::shared(TokenMask mask) {
    const int size = vocabulary_.size();
    const bool full = std::all_of(mask.begin(), mask.begin() + size / 32,
                                  [](std::uint32_t word) { return word == ~0U; }) &&
                      std::popcount(mask.back()) % 32 == size % 32;
    if (full || mask == vocabulary_.plain(0)) {
        return nullptr;
    }

    const std::string_view bytes(reinterpret_cast<const char*>(mask.data()),
                                 mask.size() * sizeof(std::uint32_t));
    const std::size_t hash = std::hash<std::string_view>()(bytes);
    for (auto [same, end] = distinct_masks_.equal_range(hash); same != end; ++same) {
        if (*same->second == mask) {
            return same->second;
        }
    }
    mask_bytes_ += bytes.size();
    return distinct_masks_.emplace(hash, std::make_shared<const TokenMask>(std::move(mask)))
        ->second;
}

void TokenAutomaton::warm_up(const Deadline& deadline) {
    std::vector<State> queue = {Automaton::kStart};
    std::set<State> seen = {Automaton::kDead, Automaton::kStart};
    int made = 0;
    for (std::size_t i = 0; i < std::min(queue.size(), kWarmStates) && made < kWarmMasks; ++i) {
        if (deadline.has_passed()) {
            return;
        }
        // Escapes and indents would use up the states, and their masks are quick.
        int characters = 0;
        for (Symbol symbol = ' '; symbol < kEndToken; ++symbol) {
            const bool printable = symbol <= '~' && symbol != '\\';
            if (!printable && symbol < kFirstMarker) {
                continue;
            }
            const State reached = automaton_.next(queue[i], symbol);
            characters += printable && reached != Automaton::kDead ? 1 : 0;
            if (seen.insert(reached).second) {
                queue.push_back(reached);
            }
        }
        if (characters >= kManyCharacters &&
            !automaton_.plain_room(queue[i], Vocabulary::kLongestPlain)) {
            mask(queue[i]);
            ++made;
        }
    }
}

}  // namespace halfbyte::grammar
