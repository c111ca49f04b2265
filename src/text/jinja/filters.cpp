// The filters on text, and how any filter is found.

#include "text/jinja/builtins.h"
#include "text/jinja/conversions.h"
#include "text/jinja/iteration.h"
#include "text/jinja/json_writer.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace halfbyte::jinja {
namespace {

Value plain_string(const Value& value) {
    return stringify(value).marked(false);
}

Value through_method(Call& call, std::string_view method, std::vector<Value> arguments = {}) {
    return call_string_method(method, stringify(call.self), {std::move(arguments)}, call.runtime);
}

Value change_case(Call& call) {
    return through_method(call, call.name);
}

Value trim(Call& call) {
    return through_method(call, "strip", {call.optional("chars")});
}

Value center(Call& call) {
    return through_method(call, "center", {Value::integer(call.integer("width", 80))});
}

Value replace(Call& call) {
    const Value old = plain_string(call.required("old"));
    const Value replacement = plain_string(call.required("new"));
    const Value count = call.optional("count");
    call.self = plain_string(call.self);
    return through_method(call, "replace",
                          {old, replacement, count.is(Kind::none) ? Value::integer(-1) : count});
}

/// Unlike the method, this starts a word only after a space, a hyphen or an opening bracket.
Value title(Call& call) {
    call.self = stringify(call.self);
    const auto is_gap = [](char32_t code) {
        return is_space(code) || std::u32string_view(U"-({[<").find(code) != std::string_view::npos;
    };
    std::string out;
    for (std::string_view text = call.text(); !text.empty();) {
        const std::string_view word = text;
        const bool gap = is_gap(pop_front(text));
        const std::string_view tail = text;
        text = gap ? text : drop_while(text, pop_front, std::not_fn(is_gap));
        out += to_upper(word.substr(0, word.size() - tail.size()));
        out += to_lower(tail.substr(0, tail.size() - text.size()));
    }
    return Value::string(std::move(out));
}

Value word_count(Call& call) {
    call.self = stringify(call.self);
    Int words = 0;
    bool in_word = false;
    for (std::string_view text = call.text(); !text.empty();) {
        const char32_t code = pop_front(text);
        const bool was_in_word = std::exchange(in_word, code == '_' || is_alphanumeric(code));
        words += in_word && !was_in_word ? 1 : 0;
    }
    return Value::integer(words);
}

std::string indentation(const Value& width) {
    return width.is(Kind::string) ? std::string(width.text()) : repeat(" ", width.as_int());
}

Value indent(Call& call) {
    const std::string margin = indentation(call.take("width").value_or(Value::integer(4)));
    const bool first = call.flag("first");
    const bool blank = call.flag("blank");
    const Value text = Value::string(std::string(call.text()) + '\n');
    const Value lines = call_string_method("splitlines", text, {}, call.runtime);

    std::string out = first ? margin : "";
    out += lines.items().front().text();
    for (const Value& line : lines.items().subspan(1)) {
        out.append("\n").append(blank || line.is_true() ? margin : "").append(line.text());
        check_size(out.size());
    }
    return Value::string(std::move(out))
        .marked(call.self.is(Kind::string) && call.self.is_marked());
}

Value truncate(Call& call) {
    const Int length = call.integer("length", 255);
    const bool cut_words = call.flag("killwords");
    const Value end = call.take("end").value_or(Value::string("..."));
    const Value given_leeway = call.optional("leeway");
    const Int leeway = given_leeway.is(Kind::none) ? 5 : given_leeway.as_int();
    const Int end_length = length_of(end);
    if (length < end_length || leeway < 0) {
        fail("'truncate' needs a length that holds its ending, and no negative leeway");
    }
    if (static_cast<Int>(length_of(call.self)) - length <= leeway) {
        return call.self;
    }
    Value kept = get_slice(call.self, Value::none(), Value::integer(length - end_length),
                           Value::none(), call.budget);
    if (!cut_words) {
        kept =
            Value::string(kept.text().substr(0, kept.text().rfind(' '))).marked(kept.is_marked());
    }
    return operate(Operator::add, kept, end, call.budget);
}

Value format(Call& call) {
    const Value positional = Value::tuple(call.remaining_positional());
    const Value named = Value::dict(call.remaining_named());
    if (positional.is_true() && named.is_true()) {
        fail("'format' takes its values by position or by name, not both");
    }
    return format_percent(stringify(call.self), named.is_true() ? named : positional);
}

/// transformers' own, which does not escape HTML.
Value to_json(Call& call) {
    JsonStyle style;
    style.ensure_ascii = call.flag("ensure_ascii");
    if (const Value width = call.optional("indent"); !width.is(Kind::none)) {
        style.indent = indentation(width);
        style.item_separator = ",";
    }
    if (const Value separators = call.optional("separators"); !separators.is(Kind::none)) {
        const std::vector<Value> pair = collect(separators, call.budget);
        if (pair.size() != 2) {
            fail("'tojson' needs two separators, not {}", pair.size());
        }
        style.item_separator = pair[0].text();
        style.key_separator = pair[1].text();
    }
    style.sort_keys = call.flag("sort_keys");
    return Value::string(to_json_text(call.self, style));
}

Value or_default(Call& call) {
    const Value fallback = call.take("default_value").value_or(Value::string(""));
    const bool when_false = call.flag("boolean");
    return (when_false ? call.self.is_true() : call.self.is_defined()) ? call.self : fallback;
}

constexpr Builtin kFilters[] = {
    {"attr"},
    {"capitalize", change_case},
    {"center", center},
    {"d", or_default},
    {"default", or_default},
    {"e", [](Call& call) { return escape_html(call.self); }},
    {"escape", [](Call& call) { return escape_html(call.self); }},
    {"forceescape", [](Call& call) { return escape_html(plain_string(call.self)); }},
    {"format", format},
    {"indent", indent},
    {"lower", change_case},
    {"pprint"},
    {"replace", replace},
    {"safe", [](Call& call) { return stringify(call.self).marked(); }},
    {"string", [](Call& call) { return stringify(call.self); }},
    {"striptags"},
    {"title", title},
    {"tojson", to_json},
    {"trim", trim},
    {"truncate", truncate},
    {"upper", change_case},
    {"urlencode"},
    {"urlize"},
    {"wordcount", word_count},
    {"wordwrap"},
    {"xmlattr"},
};

}  // namespace

const Builtin* find_filter(std::string_view name) {
    for (const auto table :
         {std::span<const Builtin>(kFilters), number_filters(), sequence_filters()}) {
        if (const Builtin* filter = find_in(table, name)) {
            return filter;
        }
    }
    return nullptr;
}

const Builtin& filter_named(std::string_view name) {
    const Builtin* filter = find_filter(name);
    if (filter == nullptr) {
        fail("there is no filter named '{}'", name);
    }
    if (filter->run == nullptr) {
        fail("the filter '{}' is not supported", name);
    }
    return *filter;
}

}  // namespace halfbyte::jinja
