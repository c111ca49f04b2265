#include "text/grammar/token_automaton.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace halfbyte::grammar {
namespace {

// What warming up may spend.
constexpr std::size_t kWarmStates = 1500;
constexpr int kWarmMasks = 24;
constexpr std::size_t kWarmBytes = 8 << 20;

// A state that reads fewer characters than this allows few tokens, and so is quick.
constexpr int kManyCharacters = 20;

// How many bytes to try in search of an item that is no repeat, and how much to copy for them.
constexpr int kMostTries = 512;
constexpr std::size_t kMostCopiedBytes = 16 << 20;

/// In the order that soonest shows an item to differ: inside a string another character, and
/// outside one whatever ends a value. Whitespace and codes spell nothing new.
std::string bytes_to_try(bool in_string) {
    std::string bytes = in_string ? "" : "]},\"";
    for (int byte = ' ' + (in_string ? 0 : 1); byte <= kLastByte; ++byte) {
        if (byte != '"' && byte != '\\' &&
            bytes.find(static_cast<char>(byte)) == std::string::npos) {
            bytes += static_cast<char>(byte);
        }
    }
    return in_string ? bytes + "\"\\" : bytes;
}

}  // namespace

TokenAutomaton::TokenAutomaton(const OutputGrammar& grammar, const Vocabulary& vocabulary,
                               Deadline& deadline, Reservation reservation, std::size_t most_bytes)
    : grammar_(grammar),
      vocabulary_(vocabulary),
      deadline_(deadline),
      memory_(std::move(reservation), most_bytes),
      automaton_(grammar.network, deadline, memory_),
      masks_of_states_(&memory_),
      masks_(1, &memory_),
      mask_ids_(&memory_) {}

void TokenAutomaton::retire() {
    automaton_.retire();
    masks_.clear();
    memory_.give(std::exchange(mask_bytes_, 0));
    memory_.trim();
}

/// Nothing for a token that is read as its bytes.
std::optional<Symbol> TokenAutomaton::symbol_of(TokenId token) const {
    if (const auto marker = grammar_.symbols.find(token); marker != grammar_.symbols.end()) {
        return marker->second;
    }
    return vocabulary_.text_of(token).empty() ? std::optional(kSilentToken) : std::nullopt;
}

TokenAutomaton::State TokenAutomaton::recall_state(State state, TokenId token) const {
    if (const std::optional<Symbol> symbol = symbol_of(token)) {
        return automaton_.recall(state, *symbol);
    }
    for (const char byte : vocabulary_.text_of(token)) {
        state = automaton_.recall(state, static_cast<unsigned char>(byte));
        if (state == Automaton::kUnknown || automaton_.opens_distinct(state)) {
            return Automaton::kUnknown;
        }
    }
    return state;
}

const SharedMask* TokenAutomaton::recall_mask(State state) const {
    const MaskId id =
        state < std::ssize(masks_of_states_) ? masks_of_states_[state].outside : kUnknownMask;
    return id >= 0 ? &masks_[id] : nullptr;
}

bool TokenAutomaton::read(Reading& reading, TokenId token) {
    const std::optional<Symbol> symbol = symbol_of(token);
    if (!symbol) {
        return read_text(reading, vocabulary_.text_of(token)) && can_differ(reading);
    }

    for (const char byte : grammar_.network.marker_text(*symbol)) {
        reading.items.read(byte);
    }
    reading.state = automaton_.next(reading.state, *symbol);
    return reading.state != Automaton::kDead;
}

bool TokenAutomaton::read_text(Reading& reading, std::string_view text) {
    return std::ranges::all_of(text, [&](char byte) { return read_byte(reading, byte); });
}

bool TokenAutomaton::read_byte(Reading& reading, char byte) {
    deadline_.spend(1 + reading.items.own_bytes() / 4);
    reading.state = automaton_.next(reading.state, static_cast<unsigned char>(byte));
    if (reading.state == Automaton::kDead || !reading.items.read(byte)) {
        return false;
    }
    if (automaton_.opens_distinct(reading.state)) {
        reading.items.open();
    }
    return true;
}

/// Searches for a way to go on that repeats no item. If the search is too long, there is taken to
/// be one: a repeat is still refused where it ends.
bool TokenAutomaton::can_differ(const Reading& reading) {
    if (reading.items.are_safe()) {
        return true;
    }
    static const std::string inside = bytes_to_try(true);
    static const std::string outside = bytes_to_try(false);

    std::vector<std::pair<Reading, std::size_t>> path = {{reading, 0}};  // and the bytes tried
    Held held(memory_);
    std::size_t copied = 0;
    for (int tries = 0; !path.empty();) {
        auto& [from, tried] = path.back();
        const std::string& bytes = from.items.in_string() ? inside : outside;
        if (tried == bytes.size()) {
            path.pop_back();
            continue;
        }
        const char byte = bytes[tried++];
        if (automaton_.next(from.state, static_cast<unsigned char>(byte)) == Automaton::kDead ||
            (byte == 'u' && from.items.after_backslash())) {
            continue;
        }
        if (Reading next = from; read_byte(next, byte)) {
            copied += 2 * sizeof(Reading) + next.items.own_bytes();
            if (next.items.are_safe() || ++tries == kMostTries || copied > kMostCopiedBytes) {
                return true;
            }
            held.raise_to(copied);
            path.emplace_back(std::move(next), 0);
        }
    }
    return false;
}

void TokenAutomaton::forbid_repeats(const Reading& reading, TokenMask& mask) {
    // Many tokens differ only in the indent that they end with, and can share one search.
    std::map<std::string_view, bool> before_indent;
    const auto check = [&](TokenId token) {
        if (token == TokenTrie::kNoToken || !is_allowed(mask, token) ||
            grammar_.symbols.contains(token)) {
            return;
        }
        const std::string_view text = vocabulary_.text_of(token);
        const std::string_view stem = text.substr(0, text.find_last_not_of(" \t\n") + 1);
        Reading after = reading;
        if (!read_text(after, text)) {
            set_allowed(mask, token, false);
        } else if (stem == text || after.items.in_string()) {
            set_allowed(mask, token, can_differ(after));
        } else {
            const auto [known, added] = before_indent.try_emplace(stem);
            known->second = added ? can_differ(after) : known->second;
            set_allowed(mask, token, known->second);
        }
    };
    for (const TokenId token :
         reading.items.are_open() ? vocabulary_.item_enders() : vocabulary_.item_holders()) {
        if (!reading.items.in_string() ||
            vocabulary_.text_of(token).find('"') != std::string_view::npos) {
            check(token);
        }
    }
    if (reading.items.are_safe()) {
        return;
    }

    // Any other token matters only while it follows an earlier item.
    const TokenTrie& trie = vocabulary_.all();
    std::vector<Reading> path = {reading};
    Held held(memory_);
    for (std::size_t i = 0; i < trie.nodes.size();) {
        const TokenTrie::Node& node = trie.nodes[i];
        path.resize(node.depth + 1);
        Reading next = path.back();
        if (read_byte(next, static_cast<char>(node.byte)) && !next.items.are_safe()) {
            check(node.token);
            held.raise_to((path.size() + 1) * (2 * sizeof(Reading) + next.items.own_bytes()));
            path.push_back(std::move(next));
            ++i;
        } else {
            i = node.after;
        }
    }
}

std::optional<SharedMask> TokenAutomaton::mask(const Reading& reading) {
    if (!reading.items.are_open()) {
        return mask_named(outside_mask(reading.state));
    }
    std::optional<SharedMask> wide = mask_named(wide_mask(reading.state));
    if (!wide || !*wide) {
        return wide;
    }
    TokenMask mask = **wide;
    forbid_repeats(reading, mask);
    if (mask == **wide) {
        return wide;
    }
    if (mask == vocabulary_.plain(0)) {
        return std::nullopt;
    }
    return std::make_shared<const TokenMask>(std::move(mask));
}

std::optional<SharedMask> TokenAutomaton::mask_named(MaskId id) const {
    return id == kDeadEnd ? std::nullopt : std::optional(masks_[id]);
}

TokenAutomaton::MaskId TokenAutomaton::wide_mask(State state) {
    masks_of_states_.resize(std::max<std::size_t>(masks_of_states_.size(), state + 1));
    StateMasks& known = masks_of_states_[state];
    if (known.wide == kUnknownMask) {
        known.wide = id_of(find_mask(state));
        known.outside = grammar_.network.has_distinct_items() ? kUnknownMask : known.wide;
    }
    return known.wide;
}

/// One token may open an array of distinct items and repeat one.
TokenAutomaton::MaskId TokenAutomaton::outside_mask(State state) {
    const MaskId wide = wide_mask(state);
    MaskId& outside = masks_of_states_[state].outside;
    if (outside == kUnknownMask && (wide == kDeadEnd || wide == kEveryToken)) {
        outside = wide;
    } else if (outside == kUnknownMask) {
        TokenMask mask = *masks_[wide];
        forbid_repeats({state}, mask);
        outside = id_of(std::move(mask));
    }
    return outside;
}

std::optional<SharedMask> TokenAutomaton::mask_of_only(TokenId token) {
    TokenMask mask = vocabulary_.plain(0);
    set_allowed(mask, token);
    return mask_named(id_of(std::move(mask)));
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
    deadline_.spend(trie.nodes.size());  // Only new steps make the walk slow, and they spend too.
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
TokenAutomaton::MaskId TokenAutomaton::id_of(TokenMask mask) {
    const int size = vocabulary_.size();
    const bool full = std::all_of(mask.begin(), mask.begin() + size / 32,
                                  [](std::uint32_t word) { return word == ~0U; }) &&
                      std::popcount(mask.back()) % 32 == size % 32;
    if (full || mask == vocabulary_.plain(0)) {
        return full ? kEveryToken : kDeadEnd;
    }

    const std::uint32_t hash = hash_of<std::uint32_t>(mask);
    MaskId id = mask_ids_.find(hash, [&](MaskId other) { return *masks_[other] == mask; });
    if (id == HashIndex::kAbsent) {
        const std::size_t bytes = mask.size() * sizeof(std::uint32_t) + kAroundEntry;
        memory_.take(bytes);
        mask_bytes_ += bytes;

        id = static_cast<MaskId>(masks_.size());
        masks_.push_back(std::make_shared<const TokenMask>(std::move(mask)));
        mask_ids_.add(hash, id);
    }
    return id;
}

void TokenAutomaton::warm_up() {
    std::vector<State> queue = {Automaton::kStart};
    std::set<State> seen = {Automaton::kDead, Automaton::kStart};
    int made = 0;
    for (std::size_t i = 0; i < std::min(queue.size(), kWarmStates) && made < kWarmMasks; ++i) {
        deadline_.check();
        // Escapes and indents would use up the states, and their masks are quick.
        int characters = 0;
        for (Symbol symbol = ' '; symbol < kEndToken; ++symbol) {
            const bool printable = symbol <= '~' && symbol != '\\';
            if (!printable && symbol < kFirstMarker) {
                continue;
            }
            if (bytes() > kWarmBytes) {
                return;
            }
            const State reached = automaton_.next(queue[i], symbol);
            characters += printable && reached != Automaton::kDead ? 1 : 0;
            if (seen.insert(reached).second) {
                queue.push_back(reached);
            }
        }
        if (characters >= kManyCharacters &&
            !automaton_.plain_room(queue[i], Vocabulary::kLongestPlain)) {
            wide_mask(queue[i]);
            ++made;
        }
    }
}

}  // namespace halfbyte::grammar
