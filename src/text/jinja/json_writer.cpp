#include "text/jinja/json_writer.h"

#include <algorithm>
#include <cmath>

#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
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
            write_array(value.items(), level);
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

    void write_array(std::span<const Value> items, int level) {
        out_ += '[';
        for (std::size_t index = 0; index < items.size(); ++index) {
            begin_item(index, level + 1);
            write(items[index], level + 1);
        }
        end_items(items.size(), level);
        out_ += ']';
    }

    void write_object(const Dict& dict, int level) {
        std::vector<const Dict::Entry*> entries;
        for (const Dict::Entry& entry : dict) {
            entries.push_back(&entry);
        }
        if (style_.sort_keys) {
            std::stable_sort(entries.begin(), entries.end(),
                             [](const auto* a, const auto* b) { return is_less(a->key, b->key); });
        }
        out_ += '{';
        for (std::size_t index = 0; index < entries.size(); ++index) {
            const auto& [key, value] = *entries[index];
            begin_item(index, level + 1);
            write_string(key.is(Kind::string) ? std::string(key.text()) : scalar_text(key));
            out_ += style_.key_separator;
            write(value, level + 1);
        }
        end_items(entries.size(), level);
        out_ += '}';
    }

    void begin_item(std::size_t index, int level) {
        if (index > 0) {
            out_ += style_.item_separator;
        }
        break_line(level);
    }

    void end_items(std::size_t count, int level) {
        if (count > 0) {
            break_line(level);
        }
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
