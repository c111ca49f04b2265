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

// Looking inside values. What is absent is undefined, and looking inside that throws.

/// `owner.name`: a method or field of the Python object first, then an entry.
Value get_attribute(const Value& owner, const Value& name, Budget& budget);

/// `owner[key]`: an item or entry first, then a method or field.
Value get_item(const Value& owner, const Value& key, Budget& budget);

/// `owner[start:stop:step]`, with None for a part left out.
Value get_slice(const Value& owner, const Value& start, const Value& stop, const Value& step,
                Budget& budget);

}  // namespace halfbyte::jinja
