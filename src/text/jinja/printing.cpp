#include "text/jinja/conversions.h"

#include <algorithm>
#include <array>

#include "text/jinja/unicode.h"

namespace halfbyte::jinja {
namespace {

void append_repr(std::string& out, const Value& value);

std::string scalar_repr(const Value& value) {
    switch (value.kind()) {
        case Kind::undefined:
            return "Undefined";
        case Kind::none:
            return "None";
        case Kind::boolean:
            return value.is_true() ? "True" : "False";
        case Kind::integer:
            return fmt::format("{}", value.as_int());
        case Kind::floating: {
            // fmt picks the same digits as Python, and turns to an exponent at the same sizes.
            const std::string digits = fmt::format("{}", value.as_float());
            const bool looks_whole = digits.find_first_of(".en") == std::string::npos;
            return digits == "-nan" ? "nan" : digits + (looks_whole ? ".0" : "");
        }
        default:
            fail("printing a {} is not supported", value.type_name());
    }
}

void append_quoted(std::string& out, std::string_view text) {
    const auto has = [text](char mark) { return text.find(mark) != std::string_view::npos; };
    const char32_t quote = has('\'') && !has('"') ? '"' : '\'';
    append_code_point(out, quote);
    while (!text.empty()) {
        const char32_t code = pop_front(text);
        if (code == quote || code == '\\') {
            out += '\\';
        }
        if (is_printable(code)) {
            append_code_point(out, code);
        } else if (const auto at = std::u32string_view(U"\n\r\t").find(code); at < 3) {
            out += {'\\', "nrt"[at]};
        } else {
            out += escape_code_point(code);
        }
    }
    append_code_point(out, quote);
}

void append_items(std::string& out, const Value& value, std::string_view open,
                  std::string_view close) {
    out += open;
    std::string_view separator;
    for (const Value& item : value.items()) {
        out += std::exchange(separator, ", ");
        append_repr(out, item);
    }
    out += close;
}

void append_entries(std::string& out, const Dict& entries) {
    out += '{';
    std::string_view separator;
    for (const auto& [key, value] : entries) {
        out += std::exchange(separator, ", ");
        append_repr(out, key);
        out += ": ";
        append_repr(out, value);
    }
    out += '}';
}

void append_repr(std::string& out, const Value& value) {
    check_size(out.size());
    if (value.is(Kind::string)) {
        out += value.is_marked() ? "Markup(" : "";
        append_quoted(out, value.text());
        out += value.is_marked() ? ")" : "";
    } else if (value.is(Kind::list)) {
        append_items(out, value, "[", "]");
    } else if (value.is(Kind::tuple)) {
        append_items(out, value, "(", value.size() == 1 ? ",)" : ")");
    } else if (value.has_items() && !value.is(Kind::range)) {  // a view of a dict
        out += value.type_name();
        append_items(out, value, "([", "])");
    } else if (value.is(Kind::dict)) {
        append_entries(out, value.entries());
    } else {
        out += scalar_repr(value);
    }
}

}  // namespace

Value stringify(const Value& value) {
    if (value.is(Kind::string)) {
        return value;
    }
    return Value::string(value.is_defined() ? repr(value) : std::string());
}

std::string repr(const Value& value) {
    std::string out;
    append_repr(out, value);
    return out;
}

std::string escape_code_point(char32_t code) {
    const unsigned number = code;
    if (number <= 0xFF) {
        return fmt::format("\\x{:02x}", number);
    }
    return number <= 0xFFFF ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

Value escape_html(const Value& value) {
    Value plain = stringify(value);
    if (plain.is_marked()) {
        return plain;
    }
    constexpr std::array<std::string_view, 5> kEntities = {"&amp;", "&lt;", "&gt;", "&#34;",
                                                           "&#39;"};
    std::string out;
    for (const char byte : plain.text()) {
        const std::size_t at = std::string_view("&<>\"'").find(byte);
        out += at < kEntities.size() ? kEntities[at] : std::string_view(&byte, 1);
    }
    return Value::string(std::move(out)).marked();
}

std::string repeat(std::string_view text, Int count) {
    const std::size_t bytes = text.size() * std::clamp<Int>(count, 0, kMaxBytes + 1);
    check_size(bytes);
    std::string out;
    out.reserve(bytes);
    out += text.substr(0, bytes);
    while (out.size() < bytes) {
        out.append(out, 0, bytes - out.size());
    }
    return out;
}

}  // namespace halfbyte::jinja
