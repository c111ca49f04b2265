#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace halfbyte::jinja {

enum class Operator {
    add,
    subtract,
    multiply,
    divide,
    floor_divide,
    modulo,
    power,
    concatenate,
    equal,
    not_equal,
    less,
    less_or_equal,
    greater,
    greater_or_equal,
    in,
    not_in,
};

/// As a template writes it.
std::string_view spelling(Operator op);

/// `left op right`, as Python computes it.
Value operate(Operator op, const Value& left, const Value& right, Budget& budget);

Value negate(const Value& value);

/// Python's `<`, which throws for values that have no order.
bool is_less(const Value& left, const Value& right);

}  // namespace halfbyte::jinja
