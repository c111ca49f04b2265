#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

namespace halfbyte::grammar {

inline constexpr char32_t kLastChar = 0x10FFFF;

struct CharRange {
    char32_t first = 0;
    char32_t last = 0;
};

/// A set of Unicode characters. It never holds a surrogate, which UTF-8 cannot spell.
class CharSet {
public:
    CharSet(std::initializer_list<CharRange> ranges = {}) : CharSet(std::vector(ranges)) {}
    explicit CharSet(std::vector<CharRange> ranges);

    static CharSet all() { return {{0, kLastChar}}; }
    static CharSet of(char32_t code) { return {{code, code}}; }

    /// A general category such as "L" or "Nd". Empty for any other name.
    static CharSet category(std::string_view name);

    CharSet operator~() const;
    CharSet operator|(const CharSet& other) const;
    CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }

    bool contains(char32_t code) const;

    /// In rising order, with gaps between them.
    const std::vector<CharRange>& ranges() const { return ranges_; }

private:
    std::vector<CharRange> ranges_;
};

/// The characters that neither end nor escape any kind of string. Most tokens hold no others, so
/// inside a string they can be allowed all at once.
const CharSet& plain_chars();

}  // namespace halfbyte::grammar
