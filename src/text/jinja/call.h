#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace halfbyte::jinja {

struct Arguments {
    std::vector<Value> positional;
    std::vector<Dict::Entry> named;
};

/// What one render owns.
class Runtime {
public:
    Runtime() = default;
    Runtime(const Runtime&) = delete;
    Runtime& operator=(const Runtime&) = delete;
    ~Runtime();

    /// Only a namespace can be made to hold itself, so all are emptied when the render ends.
    Value make_namespace(Dict fields);

    Budget budget;

private:
    std::vector<Value> namespaces_;
};

/// A call as its callee sees it. The callee takes its parameters in order, each of which may have
/// been given by position or by name.
class Call {
public:
    Call(std::string_view callee, Value subject, Arguments arguments, Runtime& runtime);

    bool has_positional() const { return taken_ < arguments_.positional.size(); }
    std::optional<Value> take(std::string_view parameter);
    Value required(std::string_view parameter);
    /// None if it is not given.
    Value optional(std::string_view parameter) { return take(parameter).value_or(Value::none()); }
    bool flag(std::string_view parameter) { return optional(parameter).is_true(); }
    Int integer(std::string_view parameter, Int fallback);
    std::vector<Value> remaining_positional();
    Dict remaining_named();
    Arguments remaining() { return {remaining_positional(), std::exchange(arguments_.named, {})}; }
    /// Throws if an argument was not taken.
    void finish() const;

    /// The subject's text, or its items, paying for a pass over them.
    std::string_view text();
    std::vector<Value> items();

    /// That of the deepest among the subject and the arguments.
    int depth() const { return depth_; }

    std::string_view name;
    /// What a filter, test or method is applied to.
    Value self;
    Runtime& runtime;
    Budget& budget;

private:
    Arguments arguments_;
    std::size_t taken_ = 0;
    int depth_;
};

/// A filter, test, method or global function.
struct Builtin {
    std::string_view name;
    /// Null for one that Jinja or Python has and we refuse.
    Value (*run)(Call&) = nullptr;

    Value operator()(const Value& self, Arguments arguments, Runtime& runtime) const;
};

/// Null if there is none of that name.
const Builtin* find_in(std::span<const Builtin> table, std::string_view name);

using Function = std::function<Value(Arguments, Runtime&)>;

/// `depth` is that of the deepest value that the function holds.
Value make_function(Function function, int depth = 0);

Value invoke(const Value& callee, Arguments arguments, Runtime& runtime);

/// transformers lets no field of a namespace begin with an underscore.
void check_field_name(const Value& name);

}  // namespace halfbyte::jinja
