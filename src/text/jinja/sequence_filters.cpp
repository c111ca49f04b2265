#include <algorithm>

#include "text/jinja/builtins.h"
#include "text/jinja/conversions.h"
#include "text/jinja/iteration.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace halfbyte::jinja {
namespace {

/// What a filter's `attribute` argument picks from each item: `"function.name"`, `0`, or with
/// None the item itself.
class Selector {
public:
    Selector(const Value& attribute, Call& call, Value fallback = Value::none())
        : fallback_(std::move(fallback)), budget_(call.budget) {
        if (attribute.is(Kind::string)) {
            const Value parts =
                call_string_method("split", attribute, {{Value::string(".")}}, call.runtime);
            for (const Value& part : parts.items()) {
                const bool is_index = part.is_true() && part.text().find_first_not_of(
                                                            "0123456789") == std::string_view::npos;
                path_.push_back(is_index ? Value::integer(*parse_integer(part.text(), 10)) : part);
            }
        } else if (!attribute.is(Kind::none)) {
            path_.push_back(attribute);
        }
    }

    Value operator()(Value item) const {
        for (const Value& key : path_) {
            item = get_item(item, key, budget_);
            if (!item.is_defined() && !fallback_.is(Kind::none)) {
                item = fallback_;
            }
        }
        return item;
    }

    /// The selection, for comparing.
    Value key(const Value& item, bool case_sensitive) const {
        const Value picked = (*this)(item);
        budget_.touch(picked.weight());
        return picked.is(Kind::string) && !case_sensitive ? Value::string(to_lower(picked.text()))
                                                          : picked;
    }

private:
    std::vector<Value> path_;
    Value fallback_;
    Budget& budget_;
};

using Transform = std::function<std::optional<Value>(const Value&)>;

/// A generator of what `transform` makes of each item; it may skip some. Like Jinja's, it does
/// not look at its source until it is read.
Value generate(Call& call, Transform transform) {
    return make_iterator(
        [source = call.self, &budget = call.budget, transform = std::move(transform),
         next = Cursor()]() mutable -> std::optional<Value> {
            if (!next) {
                next = iterate(source, budget);
            }
            while (const auto item = next()) {
                budget.step();
                if (auto result = transform(*item)) {
                    return result;
                }
            }
            return std::nullopt;
        },
        call.depth());
}

/// For `map` and the selections, anything false is empty.
Value generate_unless_false(Call& call, Transform transform) {
    if (!call.self.is_true()) {
        call.self = Value();
    }
    return generate(call, std::move(transform));
}

Value generate_from(std::vector<Value> items, Budget& budget) {
    const Value list = Value::list(std::move(items));
    return make_iterator(iterate(list, budget), list.depth());
}

Value map(Call& call) {
    if (!call.has_positional()) {
        const Value attribute = call.required("attribute");
        return generate_unless_false(call, Selector(attribute, call, call.optional("default")));
    }
    const Value filter = call.required("filter");
    return generate_unless_false(
        call, [filter, arguments = call.remaining(), &runtime = call.runtime](const Value& item) {
            return filter_named(filter.text())(item, arguments, runtime);
        });
}

Value select(Call& call) {
    const bool keep = call.name.starts_with("select");
    const Selector selector(
        call.name.ends_with("attr") ? call.required("attribute") : Value::none(), call);
    const auto test = call.has_positional() ? call.take("test") : std::nullopt;
    return generate_unless_false(call, [=, arguments = call.remaining(),
                                        &runtime = call.runtime](const Value& item) {
        const Value picked = selector(item);
        const Value verdict = test ? test_named(test->text())(picked, arguments, runtime) : picked;
        return verdict.is_true() == keep ? std::optional(item) : std::nullopt;
    });
}

Value unique(Call& call) {
    const bool case_sensitive = call.flag("case_sensitive");
    const Selector selector(call.optional("attribute"), call);
    // The keys could lead back to this generator, so they are kept where cycles get broken.
    const Value keys = call.runtime.make_namespace({});
    return generate(call, [=](const Value& item) {
        Dict& seen = keys.as<Dict>();
        const std::size_t before = seen.size();
        seen.set(selector.key(item, case_sensitive), Value());
        return seen.size() > before ? std::optional(item) : std::nullopt;
    });
}

Value items(Call& call) {
    if (!call.self.is_defined()) {
        return generate_from({}, call.budget);
    }
    // Not by look-up, since a NaN does not find itself.
    return generate(call, [entry = call.self.entries().begin()](const Value& key) mutable {
        return Value::tuple({key, (entry++)->value});
    });
}

Value first(Call& call) {
    auto item = iterate(call.self, call.budget)();
    return item ? std::move(*item) : Value::undefined("an empty sequence has no first item");
}

Value last(Call& call) {
    if (length_of(call.self) == 0) {
        return Value::undefined("an empty sequence has no last item");
    }
    return call.self.is_indexable() ? get_item(call.self, Value::integer(-1), call.budget)
                                    : call.items().back();
}

Value reverse(Call& call) {
    if (call.self.is(Kind::string)) {
        return get_slice(call.self, Value::none(), Value::none(), Value::integer(-1), call.budget);
    }
    std::vector<Value> all = call.items();
    std::reverse(all.begin(), all.end());
    return call.self.is(Kind::iterator) ? Value::list(std::move(all))
                                        : generate_from(std::move(all), call.budget);
}

Value length(Call& call) {
    return Value::integer(length_of(call.self));
}

Value list(Call& call) {
    return call.self.is(Kind::list) ? call.self : Value::list(call.items());
}

Value join(Call& call) {
    const Value separator = stringify(call.take("d").value_or(Value())).marked(false);
    const Selector selector(call.optional("attribute"), call);
    const Value texts =
        generate(call, [=](const Value& item) { return stringify(selector(item)); });
    return call_string_method("join", separator, {{texts}}, call.runtime);
}

Value sum(Call& call) {
    const Selector selector(call.optional("attribute"), call);
    Value total = call.take("start").value_or(Value::integer(0));
    if (total.is(Kind::string)) {
        fail("'sum' cannot add strings; use 'join'");
    }
    for (const Value& item : call.items()) {
        total = operate(Operator::add, total, selector(item), call.budget);
    }
    return total;
}

Value extreme(Call& call) {
    const bool case_sensitive = call.flag("case_sensitive");
    const Selector selector(call.optional("attribute"), call);
    std::optional<Dict::Entry> best;
    for (const Value& item : call.items()) {
        const Value key = selector.key(item, case_sensitive);
        if (!best || (call.name == "min" ? is_less(key, best->key) : is_less(best->key, key))) {
            best = {key, item};
        }
    }
    return best ? best->value : Value::undefined("an empty sequence has no least or greatest item");
}

/// The items with their keys, in a stable order of the keys.
std::vector<Dict::Entry> sort_by(const std::vector<Value>& all, bool descending,
                                 const std::function<Value(const Value&)>& key_of, Budget& budget) {
    std::vector<Dict::Entry> keyed;
    keyed.reserve(all.size());
    for (const Value& item : all) {
        keyed.push_back({key_of(item), item});
    }
    std::stable_sort(keyed.begin(), keyed.end(), [&](const Dict::Entry& a, const Dict::Entry& b) {
        budget.touch(kItemBytes);
        return descending ? is_less(b.key, a.key) : is_less(a.key, b.key);
    });
    return keyed;
}

Value without_keys(const std::vector<Dict::Entry>& keyed) {
    std::vector<Value> all;
    all.reserve(keyed.size());
    for (const Dict::Entry& entry : keyed) {
        all.push_back(entry.value);
    }
    return Value::list(std::move(all));
}

Value sort(Call& call) {
    const bool descending = call.flag("reverse");
    const bool case_sensitive = call.flag("case_sensitive");
    const Value attribute = call.optional("attribute");
    const Value attributes =
        attribute.is(Kind::string)
            ? call_string_method("split", attribute, {{Value::string(",")}}, call.runtime)
            : Value::list({attribute});
    std::vector<Selector> selectors;
    for (const Value& each : attributes.items()) {
        selectors.emplace_back(each, call);
    }
    const auto key_of = [&](const Value& item) {
        std::vector<Value> keys;
        keys.reserve(selectors.size());
        for (const Selector& selector : selectors) {
            keys.push_back(selector.key(item, case_sensitive));
        }
        return Value::list(std::move(keys));
    };
    return without_keys(sort_by(call.items(), descending, key_of, call.budget));
}

Value dict_sort(Call& call) {
    const bool case_sensitive = call.flag("case_sensitive");
    const Value by = call.take("by").value_or(Value::string("key"));
    const bool descending = call.flag("reverse");
    if (by.text() != "key" && by.text() != "value") {
        fail("'dictsort' sorts by 'key' or by 'value'");
    }
    call.self.require_defined();
    const Selector selector(Value::integer(by.text() == "key" ? 0 : 1), call);
    const auto key_of = [&](const Value& pair) { return selector.key(pair, case_sensitive); };
    return without_keys(
        sort_by(collect(items(call), call.budget), descending, key_of, call.budget));
}

Value group_by(Call& call) {
    const Value attribute = call.required("attribute");
    const Selector selector(attribute, call, call.optional("default"));
    const bool case_sensitive = call.flag("case_sensitive");
    const auto key_of = [&](const Value& item) { return selector.key(item, case_sensitive); };
    const auto keyed = sort_by(call.items(), false, key_of, call.budget);

    std::vector<Value> groups;
    for (auto start = keyed.begin(); start != keyed.end();) {
        const auto end = std::find_if(start + 1, keyed.end(), [&](const Dict::Entry& entry) {
            return !equal(entry.key, start->key);
        });
        groups.push_back(
            Value::tuple({selector(start->value), without_keys({start, end})}).marked());
        start = end;
    }
    return Value::list(std::move(groups));
}

Value batch(Call& call) {
    const Int wanted = call.required("linecount").as_int();
    const Value fill = call.optional("fill_with");
    if (wanted < 1) {
        fail("'batch' with a size below 1 is not supported");
    }
    const std::size_t size = std::min<Int>(wanted, kMaxBytes);
    const std::vector<Value> all = call.items();
    std::vector<Value> batches;
    for (std::size_t start = 0; start < all.size(); start += size) {
        std::vector<Value> row(all.begin() + start,
                               all.begin() + std::min(start + size, all.size()));
        if (!fill.is(Kind::none)) {
            check_items(size);
            call.budget.touch(size * kItemBytes);
            row.resize(size, fill);
        }
        batches.push_back(Value::list(std::move(row)));
    }
    return generate_from(std::move(batches), call.budget);
}

constexpr Builtin kSequenceFilters[] = {
    {"batch", batch},
    {"count", length},
    {"dictsort", dict_sort},
    {"first", first},
    {"groupby", group_by},
    {"items", items},
    {"join", join},
    {"last", last},
    {"length", length},
    {"list", list},
    {"map", map},
    {"max", extreme},
    {"min", extreme},
    {"random"},
    {"reject", select},
    {"rejectattr", select},
    {"reverse", reverse},
    {"select", select},
    {"selectattr", select},
    {"slice"},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
};

}  // namespace

std::span<const Builtin> sequence_filters() {
    return kSequenceFilters;
}

}  // namespace halfbyte::jinja
