#pragma once

#include <string>
#include <vector>

#include "text/grammar/language.h"

namespace halfbyte::grammar {

struct NumberBound {
    double value = 0;
    std::string exact;  // the digits of an integer too large for `value`; else empty
    bool is_upper = false;
    bool exclusive = false;

    bool admits(double number) const;
};

struct NumberRules {
    std::vector<NumberBound> bounds;
    std::vector<int> divisors;

    bool admits(double number) const;
};

/// The JSON numbers that obey the rules, also once a reader has rounded them to doubles. Their
/// digits are bounded in number. A whole number has no exponent, and one with bounds only after a
/// single digit that is not 0 and its decimals.
Language numerals(const NumberRules& rules, bool whole, CompileMeter& meter);

}  // namespace halfbyte::grammar
