#include "text/jinja/operators.h"

#include <algorithm>

#include "text/jinja/builtins.h"
#include "text/jinja/conversions.h"
#include "text/jinja/iteration.h"
#include "text/jinja/unicode.h"

namespace halfbyte::jinja {
namespace {

/// The positions that a slice picks.
struct Stride {
    Int start = 0;
    Int step = 1;
    Int count = 0;
};

Stride resolve_slice(Int size, const Value& start, const Value& stop, const Value& step) {
    const Int stride = step.is(Kind::none) ? 1 : std::clamp(step.as_int(), -size - 1, size + 1);
    if (stride == 0) {
        fail("a slice's step cannot be zero");
    }
    const Int lowest = stride > 0 ? 0 : -1;
    const Int highest = lowest + size;
    const auto bound = [&](const Value& given, Int fallback) {
        if (given.is(Kind::none)) {
            return fallback;
        }
        return std::clamp(given.as_int() + (given.as_int() < 0 ? size : 0), lowest, highest);
    };
    const Int from = bound(start, stride > 0 ? lowest : highest);
    const Int to = bound(stop, stride > 0 ? highest : lowest);
    const Int count = (to - from + stride - (stride > 0 ? 1 : -1)) / stride;
    return {from, stride, std::max<Int>(count, 0)};
}

/// Counts from the nearer end, so that the last characters of a long text are cheap.
std::size_t locate(const Value& string, std::size_t index, Budget& budget) {
    std::string_view text = string.text();
    if (string.size() == text.size()) {
        return index;
    }
    const std::size_t from_end = string.size() - index;
    budget.touch(std::min(index, from_end));
    if (index < from_end) {
        return byte_offset(text, index);
    }
    for (std::size_t popped = 0; popped < from_end; ++popped) {
        pop_back(text);
    }
    return text.size();
}

Value slice_text(const Value& string, const Stride& stride, Budget& budget) {
    std::string out;
    if (stride.step == 1) {
        const std::size_t from = locate(string, stride.start, budget);
        out =
            string.text().substr(from, locate(string, stride.start + stride.count, budget) - from);
    } else {
        budget.touch(string.weight());
        std::u32string codes;
        for (std::string_view rest = string.text(); !rest.empty();) {
            codes += pop_front(rest);
        }
        for (Int index = 0; index < stride.count; ++index) {
            append_code_point(out, codes[stride.start + index * stride.step]);
        }
    }
    budget.touch(out.size());
    return Value::string(std::move(out)).marked(string.is_marked());
}

Value slice_items(const Value& list, const Stride& stride, Budget& budget) {
    if (stride.step == 1) {
        return list.sublist(stride.start, stride.count);
    }
    budget.touch(stride.count * kItemBytes);
    std::vector<Value> items;
    items.reserve(stride.count);
    for (Int index = 0; index < stride.count; ++index) {
        items.push_back(list.items()[stride.start + index * stride.step]);
    }
    return Value::list(std::move(items), list.kind());
}

std::optional<Value> find_item(const Value& owner, const Value& key, Budget& budget) {
    if (owner.is(Kind::dict) && is_hashable(key)) {
        budget.touch(key.weight());
        if (const Value* value = owner.entries().find(key)) {
            return *value;
        }
    } else if (owner.is_indexable() && key.is_integral()) {
        const Int size = owner.size();
        const Int index = key.as_int() + (key.as_int() < 0 ? size : 0);
        if (index >= 0 && index < size) {
            return owner.is(Kind::string) ? slice_text(owner, {index, 1, 1}, budget)
                                          : owner.items()[index];
        }
    }
    return std::nullopt;
}

std::optional<Value> find_attribute(const Value& owner, const Value& key) {
    const std::string_view name = key.text();
    if (name.starts_with('_')) {  // The sandbox hides these.
        return std::nullopt;
    }
    if (owner.is(Kind::name_space)) {
        const Value* value = owner.as<Dict>().find(key);
        return value != nullptr ? std::optional(*value) : std::nullopt;
    }
    if (owner.is(Kind::loop)) {
        if (auto value = owner.as<Loop>().field(name)) {
            return value;
        }
    }
    if (owner.is(Kind::tuple) && owner.is_marked() && (name == "grouper" || name == "list")) {
        return owner.items()[name == "grouper" ? 0 : 1];
    }
    return find_method(owner, name);
}

}  // namespace

Value get_attribute(const Value& owner, const Value& name, Budget& budget) {
    owner.require_defined();
    auto found = find_attribute(owner, name);
    if (!found) {
        found = find_item(owner, name, budget);
    }
    return found ? std::move(*found) : Value::missing(name);
}

Value get_item(const Value& owner, const Value& key, Budget& budget) {
    owner.require_defined();
    auto found = find_item(owner, key, budget);
    if (!found && key.is(Kind::string)) {
        found = find_attribute(owner, key);
    }
    if (!found && key.is_integral()) {
        return Value::undefined(fmt::format("the {} has no item {}", owner.type_name(), repr(key)));
    }
    return found ? std::move(*found) : Value::missing(key);
}

Value get_slice(const Value& owner, const Value& start, const Value& stop, const Value& step,
                Budget& budget) {
    if (!owner.is_indexable()) {
        owner.reject("a string or list to slice");
    }
    const Stride stride = resolve_slice(owner.size(), start, stop, step);
    return owner.is(Kind::string) ? slice_text(owner, stride, budget)
                                  : slice_items(owner, stride, budget);
}

}  // namespace halfbyte::jinja
