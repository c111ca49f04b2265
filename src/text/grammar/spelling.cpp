#include "text/grammar/spelling.h"

#include <nlohmann/json.hpp>

#include <map>
#include <tuple>
#include <utility>

#include "base/json_text.h"

namespace halfbyte::grammar {
namespace {

// The characters that JSON has short escapes for, and their letters.
constexpr std::u32string_view kEscaped = U"\"\\/\b\f\n\r\t";
constexpr std::string_view kEscapeLetters = R"("\/bfnrt)";

CharRange overlap(CharRange range, char32_t first, char32_t last) {
    return {std::max(range.first, first), std::min(range.last, last)};
}

/// Cuts a range of numbers into at most three, each of which is every pairing of a range of high
/// parts with a range of low parts. The low part is `bits` wide.
template <class Visit>
void split_at(CharRange range, int bits, const Visit& visit) {
    const char32_t ones = (char32_t{1} << bits) - 1;
    while (range.first <= range.last) {
        const bool whole = (range.first & ones) == 0 && range.last - range.first >= ones;
        const char32_t last = whole ? ((range.last + 1) & ~ones) - 1
                                    : std::min<char32_t>(range.last, range.first | ones);
        visit(CharRange{range.first >> bits, last >> bits},
              CharRange{range.first & ones, last & ones});
        range.first = last + 1;
    }
}

/// Links nodes by the bytes of characters. Spellings that end alike share their nodes.
class Speller {
public:
    Speller(Network& network, CompileMeter& meter) : network_(network), held_(meter.memory) {}

    void raw(int from, CharRange chars, int to) {
        const auto add = [&](char32_t first, char32_t last, int lead, int trailing) {
            split_at(overlap(chars, first, last), 6 * trailing, [&](CharRange high, CharRange low) {
                network_.read(from, lead + high.first, lead + high.last,
                              digits(Digit::continuation, trailing, low, to));
            });
        };
        add(0, 0x7F, 0, 0);
        add(0x80, 0x7FF, 0xC0, 1);
        add(0x800, 0xFFFF, 0xE0, 2);
        add(0x10000, kLastChar, 0xF0, 3);
    }

    void in_json(int from, CharRange chars, int to) {
        raw(from, overlap(chars, ' ', '"' - 1), to);
        raw(from, overlap(chars, '"' + 1, '\\' - 1), to);
        raw(from, overlap(chars, '\\' + 1, kLastChar), to);

        for (std::size_t i = 0; i < kEscaped.size(); ++i) {
            if (kEscaped[i] >= chars.first && kEscaped[i] <= chars.last) {
                network_.read(backslash(from), kEscapeLetters[i], kEscapeLetters[i], to);
            }
        }
        // Nobody spells a date or a name in codes, and they would multiply its nodes.
        if (chars.first >= ' ' && chars.last <= '~') {
            return;
        }
        const auto add_code = [&](CharRange codes, int next) {
            network_.read(backslash(from), 'u', 'u', digits(Digit::hex, 4, codes, next));
        };
        if (chars.first <= 0xFFFF) {
            add_code(overlap(chars, 0, 0xFFFF), to);
        }
        if (chars.last > 0xFFFF) {
            const CharRange beyond = {std::max<char32_t>(chars.first, 0x10000) - 0x10000,
                                      chars.last - 0x10000};
            split_at(beyond, 10, [&](CharRange high, CharRange low) {
                const int second = network_.add_node(from);
                network_.text(second, "\\u",
                              digits(Digit::hex, 4, {0xDC00 + low.first, 0xDC00 + low.last}, to));
                add_code({0xD800 + high.first, 0xD800 + high.last}, second);
            });
        }
    }

private:
    enum class Digit { continuation, hex };

    /// A node from which `count` digits, with a value in `range`, lead to `to`.
    int digits(Digit digit, int count, CharRange range, int to) {
        if (count == 0) {
            return to;
        }
        const auto [entry, added] = tails_.try_emplace({digit, count, range.first, range.last, to});
        if (added) {
            held_.add(kAroundEntry / 2);
            const int from = entry->second = network_.add_node(to);
            const int bits = digit == Digit::hex ? 4 : 6;
            split_at(range, bits * (count - 1), [&](CharRange high, CharRange low) {
                read_digit(from, digit, high, digits(digit, count - 1, low, to));
            });
        }
        return entry->second;
    }

    void read_digit(int from, Digit digit, CharRange values, int to) {
        const auto add = [&](char32_t first, char32_t last, Symbol symbol) {
            if (const CharRange part = overlap(values, first, last); part.first <= part.last) {
                network_.read(from, symbol + part.first - first, symbol + part.last - first, to);
            }
        };
        if (digit == Digit::continuation) {
            add(0, 63, 0x80);
        } else {
            add(0, 9, '0');
            add(10, 15, 'a');
            add(10, 15, 'A');
        }
    }

    int backslash(int from) {
        const auto [entry, added] = backslashes_.try_emplace(from);
        if (added) {
            held_.add(kAroundEntry / 2);
            entry->second = network_.text(from, "\\");
        }
        return entry->second;
    }

    Network& network_;
    Held held_;
    std::map<std::tuple<Digit, int, char32_t, char32_t, int>, int> tails_;
    std::map<int, int> backslashes_;
};

/// The states from which any plain text leads on. Under a limit on the length it must be accepted
/// as it stands, since there may be no room to complete it.
std::vector<bool> find_plain_states(const Language& language, bool limited) {
    const std::vector<Language::State>& states = language.states();
    std::vector<std::vector<int>> sources(states.size());
    std::vector<int> failing;
    for (int id = 0; id < std::ssize(states); ++id) {
        std::int64_t missing = 0;
        for (const CharRange& plain : plain_chars().ranges()) {
            missing += plain.last - plain.first + 1;
            for (const Language::Move& move : states[id].moves) {
                if (const CharRange both = overlap(move.chars, plain.first, plain.last);
                    both.first <= both.last) {
                    missing -= both.last - both.first + 1;
                    sources[move.target].push_back(id);
                }
            }
        }
        if (missing > 0 || (limited && !states[id].accepts)) {
            failing.push_back(id);
        }
    }

    std::vector<bool> plain = states_leading_to(std::move(failing), sources);
    plain.flip();
    return plain;
}

}  // namespace

int add_spelled(Network& network, const Language& language, Spelling spelling, Count length,
                CompileMeter& meter) {
    const Held held(meter.memory, 3 * language.bytes());  // with what is noted of its states
    const int rule = network.add_rule(length);
    const std::vector<Language::State>& states = language.states();
    const std::vector<bool> plain = find_plain_states(language, length.is_limited());

    // A character ends in a node that counts it, just before its state's own.
    std::vector<int> arrivals;
    std::vector<int> nodes;
    for (std::size_t id = 0; id < states.size(); ++id) {
        arrivals.push_back(network.add_node(network.start(rule)));
        nodes.push_back(length.is_free() ? arrivals[id] : network.skip(arrivals[id]));
        network.node(arrivals[id]).counts = !length.is_free();
        network.node(nodes[id]).takes_plain_text = plain[id];
    }

    const std::string_view quote = spelling == Spelling::quoted ? "\"" : "";
    network.text(network.start(rule), quote, nodes[0]);
    Speller speller(network, meter);
    for (std::size_t id = 0; id < states.size(); ++id) {
        meter.time.check();
        for (const auto& [chars, target] : states[id].moves) {
            if (spelling == Spelling::quoted) {
                speller.in_json(nodes[id], chars, arrivals[target]);
            } else {
                speller.raw(nodes[id], chars, arrivals[target]);
            }
        }
        if (states[id].accepts) {
            network.text(nodes[id], quote, network.end(rule));
        }
    }
    return rule;
}

std::string json_quoted(std::string_view text) {
    return to_text(text);
}

}  // namespace halfbyte::grammar
