#include "text/jinja/json_writer.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "text/jinja/conversions.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace halfbyte::jinja {
namespace {

std::string scalar_text(const Value& value) {
    if (value.is(Kind::none)) {
        return "null";
    }
    if (value.is(Kind::boolean)) {
        return value.is_true() ? "true" : "false";
    }
    if (!value.is_number()) {
        value.reject("a value that JSON can hold");
    }
    if (std::isinf(value.as_float())) {
        return value.as_float() > 0 ? "Infinity" : "-Infinity";
    }
    return std::isnan(value.as_float()) ? "NaN" : repr(value);
}

class JsonWriter {
public:
    JsonWriter(const JsonStyle& style, std::string& out) : style_(style), out_(out) {}

    void write(const Value& value, int level) {
        if (value.is(Kind::string)) {
            write_string(value.text());
        } else if (value.is(Kind::list) || value.is(Kind::tuple)) {
            write_lines("[]", value.items(), level,
                        [&](const Value& item) { write(item, level + 1); });
        } else if (value.is(Kind::dict)) {
            write_object(value.entries(), level);
        } else {
            out_ += scalar_text(value);
        }
        check_size(out_.size());
    }

private:
    void write_string(std::string_view text) {
        constexpr std::u32string_view kShortEscapes = U"\"\\\b\f\n\r\t";
        out_ += '"';
        while (!text.empty()) {
            const char32_t code = pop_front(text);
            if (const auto at = kShortEscapes.find(code); at < kShortEscapes.size()) {
                out_ += {'\\', R"("\bfnrt)"[at]};
            } else if (code >= ' ' && (code <= '~' || !style_.ensure_ascii)) {
                append_code_point(out_, code);
            } else if (code <= 0xFFFF) {
                write_utf16_unit(code);
            } else {
                write_utf16_unit(0xD800 + ((code - 0x10000) >> 10));
                write_utf16_unit(0xDC00 + (code & 0x3FF));
            }
        }
        out_ += '"';
    }

    void write_utf16_unit(unsigned unit) {
        out_ += fmt::format("\\u{:04x}", unit);
        check_size(out_.size());
    }

    void write_object(const Dict& dict, int level) {
        std::vector<std::reference_wrapper<const Dict::Entry>> entries(dict.begin(), dict.end());
        if (style_.sort_keys) {
            std::ranges::stable_sort(entries, is_less, &Dict::Entry::key);
        }
        write_lines("{}", entries, level, [&](const Dict::Entry& entry) {
            const auto& [key, value] = entry;
            write_string(key.is(Kind::string) ? std::string(key.text()) : scalar_text(key));
            out_ += style_.key_separator;
            write(value, level + 1);
        });
    }

    void write_lines(std::string_view brackets, const auto& items, int level,
                     const auto& write_item) {
        out_ += brackets.front();
        std::string_view separator;
        for (const auto& item : items) {
            out_ += std::exchange(separator, style_.item_separator);
            break_line(level + 1);
            write_item(item);
        }
        if (!items.empty()) {
            break_line(level);
        }
        out_ += brackets.back();
    }

    void break_line(int level) {
        if (style_.indent) {
            out_ += '\n';
            out_ += repeat(*style_.indent, level);
            check_size(out_.size());
        }
    }

    const JsonStyle& style_;
    std::string& out_;
};

}  // namespace

std::string to_json_text(const Value& value, const JsonStyle& style) {
    std::string out;
    JsonWriter(style, out).write(value, 0);
    return out;
}

}  // namespace halfbyte::jinja
