#pragma once

#include <fmt/format.h>

#include <charconv>
#include <functional>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/strings.h"

namespace halfbyte {

struct Flag {
    std::string names;       // "--model-path,--model"
    std::string value_name;  // empty for a switch
    std::string help;
    std::string default_value;
    std::function<void(const std::string& value)> set;  // throws Error for a wrong value
    bool required = false;
    bool repeats = false;           // `set` sees every value, in the order of the command line
    std::string group = "Options";  // empty hides it from the help

    std::string name() const { return names.substr(0, names.find(',')); }
    bool is_switch() const { return value_name.empty(); }
    bool is_positional() const { return !names.starts_with('-'); }
    bool takes_list() const { return value_name.ends_with("..."); }
};

using Flags = std::vector<Flag>;

/// Adds `more` under a heading of the help text.
void add_group(Flags& flags, const std::string& heading, Flags more);

Flag required(Flag flag);

/// The flag with this name, or else the only one whose name starts so. Throws Error.
const Flag& find_flag(const Flags& flags, const std::string& given);

// Each suggests what was meant.
[[noreturn]] void refuse_unknown_flag(const Flags& flags, const std::string& given);
[[noreturn]] void refuse_unknown_choice(const std::string& choices, const std::string& given);

// Each of these writes to `value`, which must outlive the flag, and shows it as the default.

Flag switch_flag(std::string names, bool& value, bool when_given, std::string help);
Flag text_flag(std::string names, std::string value_name, std::string& value, std::string help);
Flag output_file_flag(std::string& path);

template <class Number>
struct Range {
    Number least = 1;
    Number most = std::numeric_limits<Number>::max();

    Number parse(const std::string& text) const {
        Number number{};
        const char* end = text.data() + text.size();
        const auto [stop, error] = std::from_chars(text.data(), end, number);
        if (error != std::errc{} || stop != end || !(number >= least && number <= most)) {
            fail("must be a {}number from {} to {}, but is '{}'",
                 std::is_integral_v<Number> ? "whole " : "", least, most, text);
        }
        return number;
    }
};

template <class Number>
Flag number_flag(std::string names, Number& value, std::type_identity_t<Range<Number>> range,
                 std::string help) {
    return {std::move(names), "N", std::move(help), fmt::format("{}", value),
            [&value, range](const std::string& text) { value = range.parse(text); }};
}

template <class Number>
Flag number_flag(std::string names, std::optional<Number>& value,
                 std::type_identity_t<Range<Number>> range, std::string help) {
    return {std::move(names), "N", std::move(help), "",
            [&value, range](const std::string& text) { value = range.parse(text); }};
}

/// Numbers between commas, which it sorts, dropping repeats.
template <class Number>
Flag list_flag(std::string names, std::vector<Number>& values,
               std::type_identity_t<Range<Number>> range, std::string help) {
    const auto set = [&values, range](const std::string& text) {
        std::set<Number> numbers;
        for (const std::string& piece : split_list(text)) {
            numbers.insert(range.parse(piece));
        }
        values.assign(numbers.begin(), numbers.end());
    };
    return {std::move(names), "N,...", std::move(help), fmt::to_string(fmt::join(values, ",")),
            set};
}

template <class Value>
using Choices = std::vector<std::pair<std::string, Value>>;

/// The first choice is the default.
template <class Value>
Flag choice_flag(std::string names, Value& value, std::type_identity_t<Choices<Value>> choices,
                 std::string help) {
    std::string all;
    for (const auto& [name, meaning] : choices) {
        all += (all.empty() ? "" : "|") + name;
    }
    value = choices.front().second;

    const auto set = [&value, choices, all](const std::string& text) {
        for (const auto& [name, meaning] : choices) {
            if (name == text) {
                value = meaning;
                return;
            }
        }
        refuse_unknown_choice(all, text);
    };
    return {std::move(names), all, std::move(help), choices.front().first, set};
}

}  // namespace halfbyte
