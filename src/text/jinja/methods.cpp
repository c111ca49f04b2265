// The methods of dicts, lists and loops, and how any method is found.

#include <algorithm>

#include "base/strings.h"
#include "text/jinja/builtins.h"
#include "text/jinja/iteration.h"

namespace halfbyte::jinja {
namespace {

template <Kind kView>
Value dict_view(Call& call) {
    call.budget.touch(call.self.size() * sizeof(Dict::Entry));
    std::vector<Value> items;
    for (const auto& [key, value] : call.self.entries()) {
        if (kView == Kind::items) {
            items.push_back(Value::tuple({key, value}));
        } else {
            items.push_back(kView == Kind::keys ? key : value);
        }
    }
    return Value::list(std::move(items), kView);
}

Value dict_get(Call& call) {
    const Value* found = call.self.entries().find(call.required("key"));
    const Value fallback = call.optional("default");
    return found != nullptr ? *found : fallback;
}

Value copy(Call& call) {
    return call.self;
}

Value count(Call& call) {
    const Value wanted = call.required("value");
    call.budget.touch(call.self.weight());
    const auto items = call.self.items();
    return Value::integer(std::count_if(items.begin(), items.end(),
                                        [&](const Value& item) { return equal(item, wanted); }));
}

Value index(Call& call) {
    const Value wanted = call.required("value");
    for (std::size_t position = 0; position < call.self.size(); ++position) {
        const Value& item = call.self.items()[position];
        call.budget.touch(kItemBytes + std::min(item.weight(), wanted.weight()));
        if (equal(item, wanted)) {
            return Value::integer(position);
        }
    }
    fail("'index' did not find the value in the {}", call.self.type_name());
}

Value loop_cycle(Call& call) {
    return call.self.as<Loop>().cycle(call.remaining_positional());
}

Value loop_changed(Call& call) {
    const Value watched = Value::tuple(call.remaining_positional());
    call.budget.touch(watched.weight());
    return Value::boolean(call.self.as<Loop>().changed(watched));
}

constexpr Builtin kDictMethods[] = {
    {"copy", copy},
    {"fromkeys"},
    {"get", dict_get},
    {"items", dict_view<Kind::items>},
    {"keys", dict_view<Kind::keys>},
    {"values", dict_view<Kind::values>},
};
constexpr Builtin kListMethods[] = {{"copy", copy}, {"count", count}, {"index", index}};
constexpr Builtin kTupleMethods[] = {{"count", count}, {"index", index}};
constexpr Builtin kLoopMethods[] = {{"changed", loop_changed}, {"cycle", loop_cycle}};

std::span<const Builtin> methods_of(Kind kind) {
    switch (kind) {
        case Kind::string:
            return string_methods();
        case Kind::list:
            return kListMethods;
        case Kind::tuple:
        case Kind::range:
            return kTupleMethods;
        case Kind::dict:
            return kDictMethods;
        case Kind::loop:
            return kLoopMethods;
        default:
            return {};
    }
}

bool would_modify(const Value& self, std::string_view name) {
    if (self.is(Kind::dict)) {
        return is_among(name, {"clear", "pop", "popitem", "setdefault", "update"});
    }
    return self.is(Kind::list) && is_among(name, {"append", "clear", "extend", "insert", "pop",
                                                  "remove", "reverse", "sort"});
}

/// Python has these, so calling them undefined would be wrong.
bool is_refused_attribute(const Value& self, std::string_view name) {
    if (self.is_number()) {
        return is_among(name, {"as_integer_ratio", "bit_count", "bit_length", "conjugate",
                               "denominator", "from_bytes", "fromhex", "hex", "imag", "is_integer",
                               "numerator", "real", "to_bytes"});
    }
    if (self.is(Kind::range)) {
        return is_among(name, {"start", "step", "stop"});
    }
    return self.is(Kind::function) && self.is_marked() &&
           is_among(name, {"arguments", "caller", "catch_kwargs", "catch_varargs", "name"});
}

/// Markup's methods give Markup.
Value with_mark(const Value& result) {
    if (!result.has_items()) {
        return result.marked(result.is(Kind::string));
    }
    std::vector<Value> items;
    for (const Value& item : result.items()) {
        items.push_back(item.marked());
    }
    return Value::list(std::move(items), result.kind());
}

Value call_method(const Builtin& method, const Value& self, Arguments arguments, Runtime& runtime) {
    if (!arguments.named.empty() &&
        !is_among(method.name, {"format", "rsplit", "split", "splitlines"})) {
        fail("'{}' takes no arguments by name", method.name);
    }
    if (!self.is(Kind::string) || !self.is_marked()) {
        return method(self, std::move(arguments), runtime);
    }
    if (is_among(method.name, {"format", "join", "replace"})) {  // They escape their arguments.
        fail("'{}' is not supported on a string marked safe", method.name);
    }
    return with_mark(method(self, std::move(arguments), runtime));
}

}  // namespace

std::optional<Value> find_method(const Value& self, std::string_view name) {
    if (const Builtin* method = find_in(methods_of(self.kind()), name)) {
        return make_function(
            [method, self](Arguments arguments, Runtime& runtime) {
                return call_method(*method, self, std::move(arguments), runtime);
            },
            self.depth());
    }
    if (would_modify(self, name)) {
        return Value::undefined(fmt::format("'{}' is not allowed: a template may not change a {}",
                                            name, self.type_name()));
    }
    if (is_refused_attribute(self, name)) {
        fail("the attribute '{}' of a {} is not supported", name, self.type_name());
    }
    return std::nullopt;
}

Value call_string_method(std::string_view name, const Value& self, Arguments arguments,
                         Runtime& runtime) {
    const Builtin* method = find_in(string_methods(), name);
    ensure(method != nullptr, "strings have the method");
    return call_method(*method, self, std::move(arguments), runtime);
}

}  // namespace halfbyte::jinja
