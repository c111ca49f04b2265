#include "text/jinja/conversions.h"

#include <charconv>
#include <cstdlib>

#include "text/jinja/unicode.h"

namespace halfbyte::jinja {
namespace {

constexpr int kMaxBase = 36;

/// Of a lower-case character; `kMaxBase` if it is no digit in any base.
int digit_value(char digit) {
    if (digit >= '0' && digit <= '9') {
        return digit - '0';
    }
    return digit >= 'a' && digit <= 'z' ? digit - 'a' + 10 : kMaxBase;
}

struct Numeral {
    bool negative = false;
    std::string body;
};

/// Without space or sign, and in lower case.
Numeral normalize(std::string_view text) {
    text = strip_left(strip_right(text));
    std::string_view rest = drop_while(text, pop_front, [](char32_t code) { return code <= 0x7F; });
    if (!rest.empty()) {
        if (is_decimal(pop_front(rest))) {
            fail("reading digits other than 0 to 9 is not supported");
        }
        return {};
    }
    const bool negative = text.starts_with('-');
    return {negative, to_lower(text.substr(negative || text.starts_with('+') ? 1 : 0))};
}

/// False if an underscore does not stand between two digits.
bool drop_underscores(std::string& body, Int base) {
    for (std::size_t at = 0; at < body.size(); ++at) {
        if (body[at] == '_' &&
            (at == 0 || digit_value(body[at - 1]) >= base || digit_value(body[at + 1]) >= base)) {
            return false;
        }
    }
    std::erase(body, '_');
    return true;
}

}  // namespace

std::optional<Int> parse_integer(std::string_view text, Int base) {
    auto [negative, body] = normalize(text);
    for (const auto& [prefix, its_base] : {std::pair{"0b", 2}, {"0o", 8}, {"0x", 16}}) {
        if (body.size() > 2 && body.starts_with(prefix) && (base == 0 || base == its_base)) {
            base = its_base;
            body[1] = '0';
        }
    }
    base = base == 0 ? 10 : base;
    if (base < 2 || base > kMaxBase || body.empty() || !drop_underscores(body, base)) {
        return std::nullopt;
    }
    Int number = 0;
    bool overflowed = false;
    for (const char digit : body) {
        if (digit_value(digit) >= base) {
            return std::nullopt;
        }
        overflowed = overflowed || __builtin_mul_overflow(number, base, &number) ||
                     __builtin_add_overflow(number, digit_value(digit), &number);
    }
    if (overflowed) {
        fail("integers beyond 128 bits are not supported");
    }
    return negative ? -number : number;
}

std::optional<double> parse_float(std::string_view text) {
    auto [negative, body] = normalize(text);
    if (body.empty() || body.starts_with('-') || body.ends_with(')') ||
        !drop_underscores(body, 10)) {
        return std::nullopt;
    }
    double number = 0;
    const auto [end, problem] = std::from_chars(body.data(), body.data() + body.size(), number);
    if (end != body.data() + body.size()) {
        return std::nullopt;
    }
    if (problem == std::errc::result_out_of_range) {
        number = std::strtod(body.c_str(), nullptr);  // Zero or infinity.
    }
    return negative ? -number : number;
}

}  // namespace halfbyte::jinja
