#include "text/jinja/call.h"

#include <algorithm>

#include "text/jinja/iteration.h"

namespace halfbyte::jinja {

Runtime::~Runtime() {
    for (const Value& space : namespaces_) {
        space.as<Dict>() = Dict();
    }
}

void check_field_name(const Value& name) {
    if (name.is(Kind::string) && name.text().starts_with('_')) {
        fail("a namespace cannot have the field '{:.64}', which begins with an underscore",
             name.text());
    }
}

Value Runtime::make_namespace(Dict fields) {
    for (const Dict::Entry& field : fields) {
        check_field_name(field.key);
    }
    constexpr std::size_t kUpkeep = 1024;  // It stays in memory to the end.
    budget.touch(kUpkeep + fields.size() * sizeof(Dict::Entry));
    return namespaces_.emplace_back(
        Value::object(Kind::name_space, std::make_shared<Dict>(std::move(fields))));
}

Call::Call(std::string_view callee, Value subject, Arguments arguments, Runtime& runtime)
    : name(callee),
      self(std::move(subject)),
      runtime(runtime),
      budget(runtime.budget),
      arguments_(std::move(arguments)),
      depth_(self.depth()) {
    for (const Value& value : arguments_.positional) {
        depth_ = std::max(depth_, value.depth());
    }
    for (const Dict::Entry& entry : arguments_.named) {
        depth_ = std::max(depth_, entry.value.depth());
    }
}

std::optional<Value> Call::take(std::string_view parameter) {
    if (has_positional()) {
        return arguments_.positional[taken_++];
    }
    for (auto entry = arguments_.named.begin(); entry != arguments_.named.end(); ++entry) {
        if (entry->key.text() == parameter) {
            Value value = std::move(entry->value);
            arguments_.named.erase(entry);
            return value;
        }
    }
    return std::nullopt;
}

Value Call::required(std::string_view parameter) {
    auto value = take(parameter);
    if (!value) {
        fail("'{}' needs the argument '{}'", name, parameter);
    }
    return std::move(*value);
}

Int Call::integer(std::string_view parameter, Int fallback) {
    const auto value = take(parameter);
    return value ? value->as_int() : fallback;
}

std::vector<Value> Call::remaining_positional() {
    const auto& all = arguments_.positional;
    return {all.begin() + std::exchange(taken_, all.size()), all.end()};
}

Dict Call::remaining_named() {
    Dict named;
    for (const auto& [key, value] : std::exchange(arguments_.named, {})) {
        named.set(key, value);
    }
    return named;
}

void Call::finish() const {
    if (has_positional()) {
        fail("'{}' was given too many arguments", name);
    }
    if (!arguments_.named.empty()) {
        fail("'{}' was given the unexpected argument '{}'", name, arguments_.named[0].key.text());
    }
}

std::string_view Call::text() {
    budget.touch(self.weight());
    return self.text();
}

std::vector<Value> Call::items() {
    return collect(self, budget);
}

Value Builtin::operator()(const Value& self, Arguments arguments, Runtime& runtime) const {
    if (run == nullptr) {
        fail("'{}' is not supported", name);
    }
    Call call(name, self, std::move(arguments), runtime);
    Value result = run(call);
    call.finish();
    if (result.is(Kind::string) && !result.shares_contents_with(self)) {
        runtime.budget.touch(result.weight());
    }
    return result;
}

const Builtin* find_in(std::span<const Builtin> table, std::string_view name) {
    const auto found = std::ranges::find(table, name, &Builtin::name);
    return found == table.end() ? nullptr : &*found;
}

Value make_function(Function function, int depth) {
    return Value::object(Kind::function, std::make_shared<Function>(std::move(function)), depth);
}

Value invoke(const Value& callee, Arguments arguments, Runtime& runtime) {
    if (callee.is(Kind::loop)) {
        Call call("loop", callee, std::move(arguments), runtime);
        const Value iterable = call.required("iterable");
        call.finish();
        return callee.as<Loop>().recurse(iterable);
    }
    if (!callee.is(Kind::function)) {
        callee.reject("something to call");
    }
    return callee.as<Function>()(std::move(arguments), runtime);
}

}  // namespace halfbyte::jinja
