// What may follow `is`.

#include "text/jinja/builtins.h"
#include "text/jinja/conversions.h"
#include "text/jinja/iteration.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace halfbyte::jinja {
namespace {

template <Kind... kKinds>
Value is_of(Call& call) {
    return Value::boolean((call.self.is(kKinds) || ...));
}

template <bool kTruth>
Value is_exactly(Call& call) {
    return Value::boolean(call.self.is(Kind::boolean) && call.self.is_true() == kTruth);
}

template <Operator kOperator>
Value compares(Call& call) {
    const Value other = call.required(kOperator == Operator::in ? "seq" : "other");
    return operate(kOperator, call.self, other, call.budget);
}

template <bool (*kHasCase)(std::string_view)>
Value has_case(Call& call) {
    call.self = stringify(call.self);
    return Value::boolean(kHasCase(call.text()));
}

template <const Builtin* (*kFind)(std::string_view)>
Value names_one(Call& call) {
    return Value::boolean(call.self.is(Kind::string) && kFind(call.self.text()) != nullptr);
}

Value leaves_remainder(Call& call, const Value& divisor, Int remainder) {
    const Value rest = operate(Operator::modulo, call.self, divisor, call.budget);
    return Value::boolean(equal(rest, Value::integer(remainder)));
}

Value is_same_as(Call& call) {
    const Value other = call.required("other");
    if (call.self.kind() != other.kind() || !equal(call.self, other)) {
        return Value::boolean(false);
    }
    // Whether other equal values are one object is an accident of Python's memory.
    if (!other.is(Kind::none) && !other.is(Kind::boolean) &&
        (other.is(Kind::string) || !call.self.shares_contents_with(other))) {
        fail("'sameas' is not supported between equal values of type {}", other.type_name());
    }
    return Value::boolean(true);
}

constexpr Builtin kTests[] = {
    {"!=", compares<Operator::not_equal>},
    {"<", compares<Operator::less>},
    {"<=", compares<Operator::less_or_equal>},
    {"==", compares<Operator::equal>},
    {">", compares<Operator::greater>},
    {">=", compares<Operator::greater_or_equal>},
    {"boolean", is_of<Kind::boolean>},
    {"callable", is_of<Kind::function, Kind::loop, Kind::undefined>},
    {"defined", [](Call& call) { return Value::boolean(call.self.is_defined()); }},
    {"divisibleby", [](Call& call) { return leaves_remainder(call, call.required("num"), 0); }},
    {"eq", compares<Operator::equal>},
    {"equalto", compares<Operator::equal>},
    {"escaped",
     [](Call& call) {
         return Value::boolean(call.self.is(Kind::string) && call.self.is_marked());
     }},
    {"even", [](Call& call) { return leaves_remainder(call, Value::integer(2), 0); }},
    {"false", is_exactly<false>},
    {"filter", names_one<find_filter>},
    {"float", is_of<Kind::floating>},
    {"ge", compares<Operator::greater_or_equal>},
    {"greaterthan", compares<Operator::greater>},
    {"gt", compares<Operator::greater>},
    {"in", compares<Operator::in>},
    {"integer", is_of<Kind::integer>},
    {"iterable", [](Call& call) { return Value::boolean(is_iterable(call.self)); }},
    {"le", compares<Operator::less_or_equal>},
    {"lessthan", compares<Operator::less>},
    {"lower", has_case<is_lower>},
    {"lt", compares<Operator::less>},
    {"mapping", is_of<Kind::dict>},
    {"ne", compares<Operator::not_equal>},
    {"none", is_of<Kind::none>},
    {"number", is_of<Kind::boolean, Kind::integer, Kind::floating>},
    {"odd", [](Call& call) { return leaves_remainder(call, Value::integer(2), 1); }},
    {"sameas", is_same_as},
    {"sequence",
     is_of<Kind::undefined, Kind::string, Kind::list, Kind::tuple, Kind::range, Kind::dict>},
    {"string", is_of<Kind::string>},
    {"test", names_one<find_test>},
    {"true", is_exactly<true>},
    {"undefined", is_of<Kind::undefined>},
    {"upper", has_case<is_upper>},
};

}  // namespace

const Builtin* find_test(std::string_view name) {
    return find_in(kTests, name);
}

const Builtin& test_named(std::string_view name) {
    const Builtin* test = find_test(name);
    if (test == nullptr) {
        fail("there is no test named '{}'", name);
    }
    return *test;
}

}  // namespace halfbyte::jinja
