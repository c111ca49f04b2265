#include "text/jinja/printing.h"

#include <algorithm>

#include "text/jinja/unicode.h"

namespace halfbyte::jinja {
namespace {

void append_repr(std::string& out, const Value& value);

void append_float(std::string& out, double number) {
    // fmt picks the same digits as Python, and turns to an exponent at the same sizes.
    const std::string digits = fmt::format("{}", number);
    out += digits == "-nan" ? "nan" : digits;
    if (digits.find_first_of(".en") == std::string::npos) {
        out += ".0";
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
    switch (value.kind()) {
        case Kind::undefined:
            out += "Undefined";
            break;
        case Kind::none:
            out += "None";
            break;
        case Kind::boolean:
            out += value.is_true() ? "True" : "False";
            break;
        case Kind::integer:
            out += fmt::format("{}", value.as_int());
            break;
        case Kind::floating:
            append_float(out, value.as_float());
            break;
        case Kind::string:
            out += value.is_marked() ? "Markup(" : "";
            append_quoted(out, value.text());
            out += value.is_marked() ? ")" : "";
            break;
        case Kind::list:
            append_items(out, value, "[", "]");
            break;
        case Kind::tuple:
            append_items(out, value, "(", value.size() == 1 ? ",)" : ")");
            break;
        case Kind::keys:
        case Kind::values:
        case Kind::items:
            out += value.type_name();
            append_items(out, value, "([", "])");
            break;
        case Kind::dict:
            append_entries(out, value.entries());
            break;
        default:
            fail("printing a {} is not supported", value.type_name());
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
    std::string out;
    for (const char byte : plain.text()) {
        switch (byte) {
            case '&':
                out += "&amp;";
                break;
            case '<':
                out += "&lt;";
                break;
            case '>':
                out += "&gt;";
                break;
            case '"':
                out += "&#34;";
                break;
            case '\'':
                out += "&#39;";
                break;
            default:
                out += byte;
        }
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
