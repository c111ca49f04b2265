#include "text/output/argument_value.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/parse_json.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

std::string from_python(std::string_view word) {
    if (!is_among(word, {"True", "False", "None"})) {
        return std::string(word);
    }
    return word == "None" ? "null" : ascii_lower_case(word);
}

}  // namespace

std::string ArgumentValue::push(std::string_view text) {
    std::string json;
    for (const char byte : text) {
        json += push_byte(byte);
    }
    return json;
}

std::string ArgumentValue::push_byte(char byte) {
    if (form_ == Form::string) {
        return json_escaped({&byte, 1});
    }
    if (form_ == Form::container) {
        // What follows the closing bracket would spill into the call's own object.
        return tracker_.depth() > 0 ? tracker_.push(byte) : "";
    }

    if (held_.empty() && is_blank(byte) && !types_.allows(ArgumentTypes::kString)) {
        return "";
    }
    held_ += byte;
    form_ = decide(byte);
    if (form_ == Form::string) {
        return '"' + json_escaped(held_);
    }
    std::string json;
    if (form_ == Form::container) {
        for (const char held : held_) {
            json += tracker_.push(held);
        }
    }
    return json;
}

ArgumentValue::Form ArgumentValue::decide(char byte) const {
    if (types_.allows(ArgumentTypes::kString)) {
        return may_be_other_than_string(byte) ? Form::undecided : Form::string;
    }
    if (held_.size() == 1 || is_blank(byte) || (held_[0] != '{' && held_[0] != '[')) {
        return Form::undecided;
    }
    // What does not even begin as JSON, such as Python's {'a': 1}, can still be a valid string.
    const std::string_view openings = held_[0] == '{' ? "\"}" : "\"]{[-0123456789tfn";
    return openings.find(byte) != std::string_view::npos ? Form::container : Form::string;
}

bool ArgumentValue::may_be_other_than_string(char byte) const {
    const auto begins = [&](std::string_view word) { return word.starts_with(held_); };
    switch (held_[0]) {
        case '{':
            return types_.allows(ArgumentTypes::kObject);
        case '[':
            return types_.allows(ArgumentTypes::kArray);
        case 'n':
            return types_.allows(ArgumentTypes::kNull) && begins("null");
        case 't':
        case 'f':
            return types_.allows(ArgumentTypes::kBoolean) && (begins("true") || begins("false"));
        case 'N':
        case 'T':
        case 'F':
            return takes_python_words_ && (begins("None") || begins("True") || begins("False"));
        default:
            return types_.allows(ArgumentTypes::kInteger | ArgumentTypes::kFraction) &&
                   std::string_view("0123456789+-.eE").find(byte) != std::string_view::npos;
    }
}

std::string ArgumentValue::finish() {
    if (form_ == Form::undecided) {
        return held_as_json();
    }
    return form_ == Form::string ? "\"" : "";
}

std::string ArgumentValue::held_as_json() const {
    const std::string json = from_python(may_be_string() ? held_ : trimmed(held_));
    const std::optional<Json> value = try_parse_json(json);
    const auto is_no_string = [&] {
        return types_.allows(type_bit(*value)) &&
               std::ranges::count(types_.named_strings, held_) == 0;
    };
    return value && (!may_be_string() || is_no_string()) ? json : '"' + json_escaped(held_) + '"';
}

}  // namespace halfbyte
