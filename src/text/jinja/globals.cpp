// The functions that every template can call.

#include <ctime>

#include "text/jinja/builtins.h"
#include "text/jinja/conversions.h"
#include "text/jinja/iteration.h"

namespace halfbyte::jinja {
namespace {

Value range(Call& call) {
    constexpr std::size_t kMaxRange = 100'000;  // The sandbox's limit.
    const std::vector<Value> bounds = call.remaining_positional();
    if (bounds.empty() || bounds.size() > 3) {
        fail("'range' takes one to three arguments");
    }
    Int next = bounds.size() == 1 ? 0 : bounds[0].as_int();
    const Int stop = bounds[bounds.size() == 1 ? 0 : 1].as_int();
    const Int step = bounds.size() == 3 ? bounds[2].as_int() : 1;
    if (step == 0) {
        fail("the step of 'range' cannot be zero");
    }
    std::vector<Value> numbers;
    while (step > 0 ? next < stop : next > stop) {
        if (numbers.size() == kMaxRange) {
            fail("'range' exceeds the limit of {} items", kMaxRange);
        }
        numbers.push_back(Value::integer(next));
        if (__builtin_add_overflow(next, step, &next)) {
            break;
        }
    }
    call.budget.touch(numbers.size() * kItemBytes);
    return Value::list(std::move(numbers), Kind::range);
}

/// What Python's `dict` makes of the arguments.
Dict gather_entries(Call& call) {
    Dict entries;
    const Value source = call.has_positional() ? call.required("source") : Value::list({});
    source.require_defined();
    if (source.is(Kind::dict)) {
        call.budget.touch(source.size() * sizeof(Dict::Entry));
        entries = source.entries();
    } else {
        for (const Value& item : collect(source, call.budget)) {
            const std::vector<Value> pair = collect(item, call.budget);
            if (pair.size() != 2) {
                fail("'{}' needs pairs of a key and a value", call.name);
            }
            entries.set(pair[0], pair[1]);
        }
    }
    for (const auto& [key, value] : call.remaining_named()) {
        entries.set(key, value);
    }
    return entries;
}

Value joiner(Call& call) {
    const Value separator = call.take("sep").value_or(Value::string(", "));
    return make_function(
        [separator, used = false](Arguments arguments, Runtime& runtime) mutable {
            Call("joiner", {}, std::move(arguments), runtime).finish();
            return std::exchange(used, true) ? separator : Value::string("");
        },
        separator.depth());
}

Value raise_exception(Call& call) {
    fail("{}", stringify(call.required("message")).text());
}

/// Fills in what Python handles before the C library sees the format. Its clock has no zone.
std::string expand_python_directives(std::string_view format, long microseconds) {
    std::string expanded;
    for (std::size_t at = 0; at < format.size();) {
        const std::string_view piece = format.substr(at, format[at] == '%' ? 2 : 1);
        if (piece == "%f") {
            expanded += fmt::format("{:06}", microseconds);
        } else if (piece != "%z" && piece != "%Z") {
            expanded += piece;
        }
        at += piece.size();
    }
    return expanded;
}

Value strftime_now(Call& call) {
    std::timespec now{};
    std::timespec_get(&now, TIME_UTC);
    std::tm local{};
    localtime_r(&now.tv_sec, &local);

    const std::string format =
        expand_python_directives(call.required("format").text(), now.tv_nsec / 1000);
    const std::size_t room = 1024 + format.size() * 16;
    check_size(room);
    call.budget.touch(room);
    std::string text(room, '\0');
    text.resize(std::strftime(text.data(), room, format.c_str(), &local));
    return Value::string(std::move(text));
}

constexpr Builtin kGlobals[] = {
    {"cycler"},
    {"dict", [](Call& call) { return Value::dict(gather_entries(call)); }},
    {"joiner", joiner},
    {"lipsum"},
    {"namespace", [](Call& call) { return call.runtime.make_namespace(gather_entries(call)); }},
    {"raise_exception", raise_exception},
    {"range", range},
    {"strftime_now", strftime_now},
};

}  // namespace

const Builtin* find_global(std::string_view name) {
    return find_in(kGlobals, name);
}

}  // namespace halfbyte::jinja
