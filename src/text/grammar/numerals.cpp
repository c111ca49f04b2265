#include "text/grammar/numerals.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <compare>
#include <limits>

#include "text/grammar/regex.h"

namespace halfbyte::grammar {
namespace {

// Enough for any 64-bit integer, and for any double that is printed without an exponent.
constexpr std::size_t kWholeDigits = 20;
constexpr std::size_t kFractionDigits = 20;

struct Decimal {
    bool negative = false;
    std::string whole;
    std::string fraction;

    explicit Decimal(std::string_view text) : negative(text.starts_with('-')) {
        text.remove_prefix(negative ? 1 : 0);
        whole = text.substr(0, text.find('.'));
        fraction = text.substr(std::min(whole.size() + 1, text.size()));
        negative = negative && text != "0";
    }
};

Decimal shortest_decimal(double value) {
    std::array<char, 400> text{};
    return Decimal({text.begin(),
                    std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed).ptr});
}

/// How the digits read so far stand against a bound's, signs apart.
struct Comparison {
    bool negative = false;
    bool in_fraction = false;
    std::size_t digits = 0;  // of the present part; it stops once it is past the bound's
    int order = 0;

    auto operator<=>(const Comparison&) const = default;

    Comparison then(char symbol, const Decimal& bound) const {
        if (symbol == '-') {
            return {.negative = true};
        }
        if (symbol == '.') {
            return {negative, true, 0, order_of_whole(bound)};
        }
        const std::string& part = in_fraction ? bound.fraction : bound.whole;
        const char other = digits < part.size() ? part[digits] : '0';
        return {negative, in_fraction, std::min(digits + 1, part.size() + 1),
                order != 0 ? order : (symbol > other) - (symbol < other)};
    }

    int order_of_whole(const Decimal& bound) const {
        return digits == bound.whole.size() ? order : digits > bound.whole.size() ? 1 : -1;
    }

    /// Of the whole number, with its sign. "-0" counts as less than 0.
    int final_order(const Decimal& bound) const {
        if (negative != bound.negative) {
            return negative ? -1 : 1;
        }
        int size = in_fraction ? order : order_of_whole(bound);
        if (size == 0 && (in_fraction ? digits : 0) < bound.fraction.size()) {
            size = -1;
        }
        return negative ? -size : size;
    }
};

Language within(const NumberBound& bound, CompileMeter& meter) {
    // A numeral just past an exclusive bound may round onto it, so the next double is the limit.
    const double inward = std::numeric_limits<double>::max() * (bound.is_upper ? -1 : 1);
    const Decimal limit =
        !bound.exact.empty()
            ? Decimal(bound.exact)
            : shortest_decimal(bound.exclusive ? std::nextafter(bound.value, inward) : bound.value);
    const bool may_equal = bound.exact.empty() || !bound.exclusive;

    return Language::explore(Comparison{}, meter, [&](const Comparison& at, const auto& state_of) {
        const int order = at.final_order(limit);
        Language::State state{.accepts = order == 0 ? may_equal : (order < 0) == bound.is_upper};
        for (const char symbol : std::string_view("-.0123456789")) {
            const auto code = static_cast<char32_t>(symbol);
            state.moves.push_back({{code, code}, state_of(at.then(symbol, limit))});
        }
        return state;
    });
}

/// How a number such as 2.5e-3 stands against a bound so far.
struct ScientificComparison {
    Comparison mantissa;
    bool in_exponent = false;
    bool exponent_negative = false;
    int exponent = 0;  // it stops once it is past the bound's

    auto operator<=>(const ScientificComparison&) const = default;
};

/// For numbers with an exponent, whose mantissa is from 1 to below 10.
Language within_scientific(const NumberBound& bound, CompileMeter& meter) {
    const double inward = std::numeric_limits<double>::max() * (bound.is_upper ? -1 : 1);
    const bool steps_in = bound.exclusive || !bound.exact.empty();
    const double limit = steps_in ? std::nextafter(bound.value, inward) : bound.value;

    std::array<char, 32> buffer{};
    const std::string text(
        buffer.begin(),
        std::to_chars(buffer.begin(), buffer.end(), limit, std::chars_format::scientific).ptr);
    const Decimal mantissa(std::string_view(text).substr(0, text.find('e')));
    const int exponent =
        limit == 0 ? std::numeric_limits<int>::min() : std::stoi(text.substr(text.find('e') + 1));

    const int beyond = limit == 0 ? 0 : std::abs(exponent) + 1;

    using Key = ScientificComparison;
    return Language::explore(Key{}, meter, [&](const Key& at, const auto& state_of) {
        int order = at.mantissa.final_order(mantissa);
        const int own = at.exponent_negative ? -at.exponent : at.exponent;
        if (at.mantissa.negative == mantissa.negative && own != exponent) {
            order = (own > exponent) != mantissa.negative ? 1 : -1;
        }
        Language::State state{.accepts = order == 0 || (order < 0) == bound.is_upper};

        for (const char symbol : std::string_view("+-.0123456789Ee")) {
            Key next = at;
            if (symbol == 'e' || symbol == 'E') {
                // Only the order of the mantissas matters from here on.
                const int size = at.mantissa.final_order(mantissa) * (mantissa.negative ? -1 : 1);
                next = {{at.mantissa.negative, true, mantissa.fraction.size(), size}, true};
            } else if (!at.in_exponent && symbol != '+') {
                next.mantissa = at.mantissa.then(symbol, mantissa);
            } else if (symbol >= '0') {
                next.exponent = std::min(at.exponent * 10 + (symbol - '0'), beyond);
            } else {
                next.exponent_negative = at.in_exponent && symbol == '-';
            }
            const auto code = static_cast<char32_t>(symbol);
            state.moves.push_back({{code, code}, state_of(next)});
        }
        return state;
    });
}

Language scientific_numerals(const NumberRules& rules, CompileMeter& meter) {
    Language language = matched_by(
        fmt::format(R"(-?[1-9](\.\d{{1,{}}})?[eE][+-]?\d{{1,2}})", kFractionDigits), meter);
    for (const NumberBound& bound : rules.bounds) {
        language = language.intersect(within_scientific(bound, meter), meter);
    }
    return language;
}

Language multiples_of(int divisor, CompileMeter& meter) {
    return Language::explore(0, meter, [&](int remainder, const auto& state_of) {
        Language::State state{{{{'-', '-'}, state_of(remainder)}}, remainder == 0};
        for (int digit = 0; digit < 10; ++digit) {
            const char32_t code = '0' + digit;
            state.moves.push_back({{code, code}, state_of((remainder * 10 + digit) % divisor)});
        }
        return state;
    });
}

}  // namespace

bool NumberBound::admits(double number) const {
    return number == value ? !exclusive : (number < value) == is_upper;
}

bool NumberRules::admits(double number) const {
    return std::ranges::all_of(bounds, [&](const auto& bound) { return bound.admits(number); }) &&
           std::ranges::all_of(divisors, [&](int by) { return std::fmod(number, by) == 0; });
}

Language numerals(const NumberRules& rules, bool whole, CompileMeter& meter) {
    std::size_t whole_digits = kWholeDigits;
    std::size_t fraction_digits = kFractionDigits;
    for (const NumberBound& bound : rules.bounds) {
        const Decimal decimal = shortest_decimal(bound.value);
        whole_digits = std::max(whole_digits, decimal.whole.size() + 1);
        fraction_digits = std::max(fraction_digits, decimal.fraction.size() + 1);
    }

    std::string syntax = fmt::format(R"(-?(0|[1-9]\d{{0,{}}}))", whole_digits - 1);
    if (!whole && rules.divisors.empty()) {
        syntax += fmt::format(R"((\.\d{{1,{}}})?)", fraction_digits);
        syntax += rules.bounds.empty() ? R"(([eE][+-]?\d{1,2})?)" : "";
    }
    Language language = matched_by(syntax, meter);
    for (const NumberBound& bound : rules.bounds) {
        language = language.intersect(within(bound, meter), meter);
    }
    for (const int divisor : rules.divisors) {
        language = language.intersect(multiples_of(divisor, meter), meter);
    }
    if (!whole && rules.divisors.empty() && !rules.bounds.empty()) {
        language = language.unite(scientific_numerals(rules, meter).minimal(meter), meter);
    }
    return language;
}

}  // namespace halfbyte::grammar
