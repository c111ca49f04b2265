#include "text/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>

#include "text/jinja/conversions.h"
#include "text/jinja/iteration.h"

namespace halfbyte::jinja {
namespace {

[[noreturn]] void reject_operands(Operator op, const Value& left, const Value& right) {
    left.require_defined();
    right.require_defined();
    fail("'{}' is not supported between {} and {}", spelling(op), left.type_name(),
         right.type_name());
}

bool is_list_or_tuple(const Value& value) {
    return value.is(Kind::list) || value.is(Kind::tuple);
}

/// Adds, subtracts or multiplies.
Int checked(Operator op, Int left, Int right) {
    Int result = 0;
    if ((op == Operator::add && __builtin_add_overflow(left, right, &result)) ||
        (op == Operator::subtract && __builtin_sub_overflow(left, right, &result)) ||
        (op == Operator::multiply && __builtin_mul_overflow(left, right, &result))) {
        fail("integers beyond 128 bits are not supported");
    }
    return result;
}

Int integer_power(Int base, Int exponent) {
    Int result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2 == 1) {
            result = checked(Operator::multiply, result, base);
        }
        if (exponent > 1) {
            base = checked(Operator::multiply, base, base);
        }
    }
    return result;
}

double float_power(double base, double exponent) {
    const double result = std::pow(base, exponent);
    if (std::isfinite(base) && std::isfinite(exponent) && !std::isfinite(result)) {
        fail("{} ** {} has no finite real value", base, exponent);
    }
    return result;
}

/// The remainder takes the divisor's sign.
double float_modulo(double left, double right) {
    const double rest = std::fmod(left, right);
    if (rest == 0) {
        return std::copysign(0.0, right);
    }
    return (rest < 0) == (right < 0) ? rest : rest + right;
}

double float_floor_divide(double left, double right) {
    const double rest = std::fmod(left, right);
    const bool rounded_up = rest != 0 && (rest < 0) != (right < 0);
    const double quotient = (left - rest) / right - (rounded_up ? 1 : 0);
    return quotient == 0 ? std::copysign(0.0, left / right) : std::round(quotient);
}

double float_arithmetic(Operator op, double left, double right) {
    switch (op) {
        case Operator::add:
            return left + right;
        case Operator::subtract:
            return left - right;
        case Operator::multiply:
            return left * right;
        case Operator::divide:
            return left / right;
        case Operator::floor_divide:
            return float_floor_divide(left, right);
        case Operator::modulo:
            return float_modulo(left, right);
        default:
            return float_power(left, right);
    }
}

Value integer_arithmetic(Operator op, Int left, Int right) {
    if (op == Operator::power) {
        return right < 0 ? Value::floating(float_power(left, right))
                         : Value::integer(integer_power(left, right));
    }
    if (op == Operator::divide) {
        if (std::max(std::fabs(1.0 * left), std::fabs(1.0 * right)) >= 0x1p53) {
            fail("'/' is not supported for integers beyond 53 bits");
        }
        return Value::floating(1.0 * left / right);
    }
    if (op != Operator::floor_divide && op != Operator::modulo) {
        return Value::integer(checked(op, left, right));
    }
    if (right == -1) {
        return Value::integer(op == Operator::modulo ? 0 : checked(Operator::subtract, 0, left));
    }
    const Int rest = left % right;
    const bool rounded_up = rest != 0 && (rest < 0) != (right < 0);
    return Value::integer(op == Operator::modulo ? rest + (rounded_up ? right : 0)
                                                 : left / right - (rounded_up ? 1 : 0));
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
    if (!left.is_number() || !right.is_number()) {
        reject_operands(op, left, right);
    }
    if (op >= Operator::divide && op <= Operator::modulo && !right.is_true()) {
        fail("division by zero");
    }
    if (left.is_integral() && right.is_integral()) {
        return integer_arithmetic(op, left.as_int(), right.as_int());
    }
    return Value::floating(float_arithmetic(op, left.as_float(), right.as_float()));
}

Value add(const Value& left, const Value& right, Budget& budget) {
    if (left.kind() != right.kind() || !(left.is(Kind::string) || is_list_or_tuple(left))) {
        return arithmetic(Operator::add, left, right);
    }
    if (left.is(Kind::string) && (left.is_marked() || right.is_marked())) {
        return escape_html(left).followed_by(escape_html(right), budget).marked();
    }
    return left.followed_by(right, budget);
}

Value repeated(const Value& sequence, Int count, Budget& budget) {
    const std::size_t times = sequence.size() == 0 ? 0 : std::clamp<Int>(count, 0, kMaxBytes + 1);
    check_size(sequence.weight() * times);
    budget.touch(sequence.weight() * times);
    if (sequence.is(Kind::string)) {
        return Value::string(repeat(sequence.text(), times)).marked(sequence.is_marked());
    }
    std::vector<Value> items;
    for (std::size_t copy = 0; copy < times; ++copy) {
        items.insert(items.end(), sequence.items().begin(), sequence.items().end());
    }
    return Value::list(std::move(items), sequence.kind());
}

Value multiply(const Value& left, const Value& right, Budget& budget) {
    const Value& count = left.is_integral() ? left : right;
    const Value& other = left.is_integral() ? right : left;
    if (count.is_integral() && (other.is(Kind::string) || is_list_or_tuple(other))) {
        return repeated(other, count.as_int(), budget);
    }
    return arithmetic(Operator::multiply, left, right);
}

Value modulo(const Value& left, const Value& right, Budget& budget) {
    if (!left.is(Kind::string)) {
        return arithmetic(Operator::modulo, left, right);
    }
    Value text = format_percent(left, right);
    budget.touch(left.weight() + text.weight());
    return text;
}

std::partial_ordering order_as_sets(const Value& left, const Value& right) {
    const auto shared = std::ranges::count_if(left.items(), [&](const Value& item) {
        return std::ranges::any_of(right.items(), std::bind_front(equal, item));
    });
    const bool nested = std::cmp_equal(shared, std::min(left.size(), right.size()));
    return nested ? left.size() <=> right.size() : std::partial_ordering::unordered;
}

std::partial_ordering order(Operator op, const Value& left, const Value& right) {
    if (left.is_integral() && right.is_integral()) {
        return left.as_int() <=> right.as_int();
    }
    if (left.is_number() && right.is_number()) {
        const auto widen = [](const Value& number) -> long double {
            return number.is_integral() ? static_cast<long double>(number.as_int())
                                        : number.as_float();
        };
        return widen(left) <=> widen(right);
    }
    if (left.is(Kind::string) && right.is(Kind::string)) {
        return left.text() <=> right.text();  // UTF-8 sorts as its code points do.
    }
    if (left.kind() == right.kind() && (left.is(Kind::keys) || left.is(Kind::items))) {
        return order_as_sets(left, right);
    }
    if (left.kind() != right.kind() || !is_list_or_tuple(left)) {
        reject_operands(op, left, right);
    }
    for (std::size_t index = 0; index < std::min(left.size(), right.size()); ++index) {
        if (!equal(left.items()[index], right.items()[index])) {
            return order(op, left.items()[index], right.items()[index]);
        }
    }
    return left.size() <=> right.size();
}

bool compare(Operator op, const Value& left, const Value& right, Budget& budget) {
    budget.touch(std::min(left.weight(), right.weight()));
    if (left.kind() == right.kind() && (left.is(Kind::keys) || left.is(Kind::items))) {
        budget.touch(left.size() * right.weight());  // Each is looked for among all the others.
    }
    switch (op) {
        case Operator::equal:
            return equal(left, right);
        case Operator::not_equal:
            return !equal(left, right);
        case Operator::less:
            return std::is_lt(order(op, left, right));
        case Operator::less_or_equal:
            return std::is_lteq(order(op, left, right));
        case Operator::greater:
            return std::is_gt(order(op, left, right));
        default:
            return std::is_gteq(order(op, left, right));
    }
}

bool contains(const Value& container, const Value& wanted, Budget& budget) {
    if (container.is(Kind::string)) {
        budget.search(container.weight(), wanted.text().size());
        return container.text().find(wanted.text()) != std::string_view::npos;
    }
    if (container.is(Kind::dict)) {
        budget.touch(wanted.weight());
        return container.entries().find(wanted) != nullptr;
    }
    if (container.is(Kind::keys) && !is_hashable(wanted)) {
        wanted.reject("a dict key");
    }
    const Cursor next = iterate(container, budget);
    while (const auto item = next()) {
        if (compare(Operator::equal, *item, wanted, budget)) {
            return true;
        }
    }
    return false;
}

}  // namespace

std::string_view spelling(Operator op) {
    static constexpr std::array kSpellings = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                              "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
    return kSpellings.at(static_cast<std::size_t>(op));
}

Value operate(Operator op, const Value& left, const Value& right, Budget& budget) {
    switch (op) {
        case Operator::add:
            return add(left, right, budget);
        case Operator::multiply:
            return multiply(left, right, budget);
        case Operator::modulo:
            return modulo(left, right, budget);
        case Operator::subtract:
        case Operator::divide:
        case Operator::floor_divide:
        case Operator::power:
            return arithmetic(op, left, right);
        case Operator::concatenate:
            return stringify(left).followed_by(stringify(right), budget);
        case Operator::in:
            return Value::boolean(contains(right, left, budget));
        case Operator::not_in:
            return Value::boolean(!contains(right, left, budget));
        default:
            return Value::boolean(compare(op, left, right, budget));
    }
}

Value negate(const Value& value) {
    return value.is_integral() ? Value::integer(checked(Operator::subtract, 0, value.as_int()))
                               : Value::floating(-value.as_float());
}

bool is_less(const Value& left, const Value& right) {
    return std::is_lt(order(Operator::less, left, right));
}

}  // namespace halfbyte::jinja
