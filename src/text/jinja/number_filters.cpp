#include <algorithm>
#include <cmath>

#include "text/jinja/builtins.h"
#include "text/jinja/conversions.h"
#include "text/jinja/operators.h"

namespace halfbyte::jinja {
namespace {

Value absolute(Call& call) {
    if (!call.self.is_integral()) {
        return Value::floating(std::fabs(call.self.as_float()));
    }
    return call.self.as_int() < 0 ? negate(call.self) : Value::integer(call.self.as_int());
}

Value to_int(Call& call) {
    Value fallback = call.take("default").value_or(Value::integer(0));
    const Int base = call.integer("base", 10);
    call.self.require_defined();
    if (call.self.is(Kind::string)) {
        if (const auto whole = parse_integer(call.text(), base)) {
            return Value::integer(*whole);
        }
        if (const auto real = parse_float(call.text()); real && std::isfinite(*real)) {
            return Value::integer(truncate_to_int(Value::floating(*real)));
        }
    } else if (call.self.is_number() && !std::isnan(call.self.as_float())) {
        return Value::integer(truncate_to_int(call.self));
    }
    return fallback;
}

Value to_float(Call& call) {
    const Value fallback = call.take("default").value_or(Value::floating(0));
    call.self.require_defined();
    if (call.self.is(Kind::string)) {
        const auto real = parse_float(call.text());
        return real ? Value::floating(*real) : fallback;
    }
    return call.self.is_number() ? Value::floating(call.self.as_float()) : fallback;
}

Value round_to_nearest(const Value& number, Int places) {
    if (places < 0) {
        fail("'round' with a negative precision is not supported");
    }
    if (number.is_integral()) {
        return Value::integer(number.as_int());
    }
    // Printing rounds the exact binary value, as Python does; scaling by ten would not.
    constexpr Int kMostPlaces = 340;
    const int shown = static_cast<int>(std::min(places, kMostPlaces));
    return Value::floating(*parse_float(fmt::format("{:.{}f}", number.as_float(), shown)));
}

Value round(Call& call) {
    const Int places = call.integer("precision", 0);
    const Value method = call.take("method").value_or(Value::string("common"));
    if (method.text() == "common") {
        return round_to_nearest(call.self, places);
    }
    if (method.text() != "ceil" && method.text() != "floor") {
        fail("'round' needs the method common, ceil or floor");
    }
    const double scale = std::pow(10.0, static_cast<double>(places));
    const double scaled = call.self.as_float() * scale;
    const Value whole =
        Value::floating(method.text() == "ceil" ? std::ceil(scaled) : std::floor(scaled));
    return Value::floating(static_cast<double>(truncate_to_int(whole)) / scale);
}

constexpr Builtin kNumberFilters[] = {
    {"abs", absolute}, {"filesizeformat"}, {"float", to_float}, {"int", to_int}, {"round", round},
};

}  // namespace

std::span<const Builtin> number_filters() {
    return kNumberFilters;
}

}  // namespace halfbyte::jinja
