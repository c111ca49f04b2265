#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "text/jinja/conversions.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace halfbyte::jinja {
namespace {

/// How to print one value. Both syntaxes are read into this.
struct Layout {
    std::string_view fill = " ";
    char align = 0;
    char sign = 0;
    bool base_prefix = false;
    std::size_t width = 0;
    char grouping = 0;
    std::optional<std::size_t> precision;
    std::size_t least_digits = 0;
    char type = 0;
};

/// Removes and returns all before the first of `stops`.
std::string_view take_until(std::string_view& text, std::string_view stops) {
    const std::string_view taken = text.substr(0, text.find_first_of(stops));
    text.remove_prefix(taken.size());
    return taken;
}

std::optional<std::size_t> take_number(std::string_view& text) {
    std::optional<std::size_t> number;
    while (const char digit = take_one_of(text, "0123456789")) {
        number = number.value_or(0) * 10 + (digit - '0');
        check_size(*number);
    }
    return number;
}

std::string pad(std::string_view prefix, std::string_view body, const Layout& layout, char align) {
    const Int margin = static_cast<Int>(layout.width) - prefix.size() - count_code_points(body);
    if (align == '=') {
        return fmt::format("{}{}{}", prefix, repeat(layout.fill, margin), body);
    }
    Int left = align == '<' ? 0 : margin;
    if (align == '^') {
        left = margin / 2;
    }
    return fmt::format("{}{}{}{}", repeat(layout.fill, left), prefix, body,
                       repeat(layout.fill, margin - left));
}

std::string lay_out_text(std::string_view text, const Layout& layout) {
    if (layout.precision) {
        text = text.substr(0, byte_offset(text, *layout.precision));
    }
    return pad("", text, layout, layout.align != 0 ? layout.align : '<');
}

std::string lay_out_number(bool negative, std::string prefix, std::string digits,
                           const Layout& layout) {
    if (layout.grouping != 0) {
        if (is_one_of(layout.type, "boxX") || (layout.align == '=' && layout.fill == "0")) {
            fail("grouping digits is not supported with a base or zero padding");
        }
        for (auto at = std::min(digits.find_first_not_of("0123456789"), digits.size()); at > 3;) {
            at -= 3;
            digits.insert(at, 1, layout.grouping);
        }
    }
    if (is_one_of(layout.type, "XEFG")) {
        digits = to_upper(digits);
    }
    if (negative || is_one_of(layout.sign, "+ ")) {
        prefix.insert(0, 1, negative ? '-' : layout.sign);
    }
    return pad(prefix, digits, layout, layout.align != 0 ? layout.align : '>');
}

std::string lay_out_integer(Int number, const Layout& layout) {
    const bool decimal = !is_one_of(layout.type, "boxX");
    const __uint128_t magnitude = number < 0 ? -static_cast<__uint128_t>(number) : number;
    const std::string pattern = {'{', ':', decimal ? 'd' : layout.type, '}'};
    std::string digits = fmt::format(fmt::runtime(pattern), magnitude);
    digits.insert(0, repeat("0", static_cast<Int>(layout.least_digits) - digits.size()));
    const std::string prefix = layout.base_prefix && !decimal ? std::string{'0', layout.type} : "";
    return lay_out_number(number < 0, prefix, std::move(digits), layout);
}

std::string float_digits(double magnitude, const Layout& layout) {
    if (layout.type == 0) {
        return repr(Value::floating(magnitude));
    }
    auto style = std::chars_format::fixed;
    if (is_one_of(layout.type, "eE")) {
        style = std::chars_format::scientific;
    } else if (is_one_of(layout.type, "gG")) {
        style = std::chars_format::general;
    }
    constexpr std::size_t kLongestWholePart = 320;
    const std::size_t precision = layout.precision.value_or(6);
    const bool percent = layout.type == '%';
    std::string digits(kLongestWholePart + precision, ' ');
    const char* end = std::to_chars(digits.data(), digits.data() + digits.size(),
                                    percent ? magnitude * 100 : magnitude, style, precision)
                          .ptr;
    digits.resize(end - digits.data());
    return percent ? digits + '%' : digits;
}

std::string lay_out_float(double number, const Layout& layout) {
    if (layout.base_prefix || (layout.type == 0 && layout.precision)) {
        fail("formatting a float with '#', or with a precision and no type, is not supported");
    }
    return lay_out_number(std::signbit(number) && !std::isnan(number), "",
                          float_digits(std::fabs(number), layout), layout);
}

Layout take_percent_layout(std::string_view& pattern) {
    Layout layout{.align = '>'};
    bool zeros = false;
    while (const char flag = take_one_of(pattern, "-+ #0")) {
        if (flag == '-') {
            layout.align = '<';
        } else if (flag == '#') {
            layout.base_prefix = true;
        } else if (flag == '0') {
            zeros = true;
        } else if (layout.sign != '+') {
            layout.sign = flag;
        }
    }
    layout.width = take_number(pattern).value_or(0);
    if (take_one_of(pattern, ".") != 0) {
        layout.precision = take_number(pattern).value_or(0);
    }
    layout.type = take_one_of(pattern, "srdiuoxXeEfFgG");
    if (layout.type == 0) {
        fail("the format '%{}' is not supported", pattern.substr(0, byte_offset(pattern, 1)));
    }
    if (zeros && layout.align == '>' && !is_one_of(layout.type, "sr")) {
        layout.fill = "0";
        layout.align = '=';
    }
    return layout;
}

std::string convert_percent(const Value& value, Layout layout) {
    if (layout.type == 's') {
        return lay_out_text(stringify(value).text(), layout);
    }
    if (layout.type == 'r') {
        return lay_out_text(repr(value), layout);
    }
    if (is_one_of(layout.type, "eEfFgG")) {
        return lay_out_float(value.as_float(), layout);
    }
    layout.least_digits = layout.precision.value_or(0);
    return lay_out_integer(is_one_of(layout.type, "diu") ? truncate_to_int(value) : value.as_int(),
                           layout);
}

const Value& named_value(const Dict& named, std::string_view name) {
    const Value* value = named.find(Value::string(name));
    if (value == nullptr) {
        fail("the format needs a value named '{}'", name);
    }
    return *value;
}

const Value& positional_value(std::span<const Value> values, std::size_t index) {
    if (index >= values.size()) {
        fail("the format needs more than {} values", values.size());
    }
    return values[index];
}

Layout read_brace_layout(std::string_view spec, bool for_number) {
    Layout layout;
    std::string_view rest = spec;
    const std::size_t second = byte_offset(rest, 1);
    const bool has_fill = second < rest.size() && is_one_of(rest[second], "<>=^");
    if (has_fill) {
        layout.fill = rest.substr(0, second);
        rest.remove_prefix(second);
    }
    layout.align = take_one_of(rest, "<>=^");
    layout.sign = take_one_of(rest, "+- ");
    layout.base_prefix = take_one_of(rest, "#") != 0;
    if (!has_fill && take_one_of(rest, "0") != 0) {
        layout.fill = "0";
        layout.align = layout.align == 0 && for_number ? '=' : layout.align;
    }
    layout.width = take_number(rest).value_or(0);
    layout.grouping = take_one_of(rest, ",_");
    const bool has_point = take_one_of(rest, ".") != 0;
    layout.precision = has_point ? take_number(rest) : std::nullopt;
    layout.type = take_one_of(rest, for_number ? "bdoxXeEfFgG%" : "s");

    const bool numeric =
        layout.sign != 0 || layout.base_prefix || layout.grouping != 0 || layout.align == '=';
    if (!rest.empty() || (has_point && !layout.precision) || (numeric && !for_number)) {
        fail("the format ':{}' is not supported for this value", spec);
    }
    return layout;
}

std::string convert_braces(const Value& value, std::string_view spec) {
    if (spec.empty()) {
        return std::string(stringify(value).text());
    }
    const Layout layout = read_brace_layout(spec, value.is_number());
    if (!value.is_number()) {
        return lay_out_text(value.text(), layout);
    }
    if (is_one_of(layout.type, "eEfFgG%") || (layout.type == 0 && value.is(Kind::floating))) {
        return lay_out_float(value.as_float(), layout);
    }
    if (layout.precision) {
        fail("the format ':{}' gives an integer a precision", spec);
    }
    return lay_out_integer(value.as_int(), layout);
}

/// Reads the fields of one `str.format` call.
class FieldReader {
public:
    FieldReader(std::span<const Value> positional, const Dict& named, Budget& budget)
        : positional_(positional), named_(named), budget_(budget) {}

    /// `field` is what stands between the braces.
    std::string convert(std::string_view field) {
        Value value = follow(take_until(field, "!:"));
        if (take_one_of(field, "!") != 0) {
            const std::string_view conversion = take_until(field, ":");
            if (conversion != "r" && conversion != "s") {
                fail("the format '!{}' is not supported", conversion);
            }
            value = conversion == "r" ? Value::string(repr(value)) : stringify(value);
        }
        take_one_of(field, ":");
        return convert_braces(value, field);
    }

private:
    Value follow(std::string_view path) {
        Value value = argument(take_until(path, ".["));
        while (!path.empty()) {
            if (take_one_of(path, ".") != 0) {
                value = get_attribute(value, Value::string(take_until(path, ".[")), budget_);
                continue;
            }
            const bool opened = take_one_of(path, "[") != 0;
            const std::string_view key = take_until(path, "]");
            if (!opened || take_one_of(path, "]") == 0) {
                fail("a field of the format has unmatched brackets");
            }
            const auto index = whole_number(key);
            value = get_item(value, index ? Value::integer(*index) : Value::string(key), budget_);
        }
        return value;
    }

    const Value& argument(std::string_view name) {
        const auto index = whole_number(name);
        if (!index && !name.empty()) {
            return named_value(named_, name);
        }
        numbered_ = numbered_ || index;
        const Value& value = positional_value(positional_, index ? *index : next_++);
        if (numbered_ && next_ > 0) {
            fail("the format mixes numbered and unnumbered fields");
        }
        return value;
    }

    static std::optional<std::size_t> whole_number(std::string_view text) {
        const auto number = take_number(text);
        return text.empty() ? number : std::nullopt;
    }

    std::span<const Value> positional_;
    const Dict& named_;
    Budget& budget_;
    std::size_t next_ = 0;
    bool numbered_ = false;
};

}  // namespace

Value format_percent(const Value& pattern, const Value& values) {
    if (pattern.is_marked()) {
        fail("'%' is not supported on a string marked safe");
    }
    const auto positional = values.is(Kind::tuple) ? values.items() : std::span(&values, 1);
    std::size_t used = 0;
    std::string out;
    for (std::string_view rest = pattern.text(); !rest.empty(); check_size(out.size())) {
        if (take_one_of(rest, "%") == 0) {
            out += take_until(rest, "%");
        } else if (take_one_of(rest, "%") != 0) {
            out += '%';
        } else if (take_one_of(rest, "(") != 0) {
            const Value& value = named_value(values.entries(), take_until(rest, ")"));
            take_one_of(rest, ")");
            out += convert_percent(value, take_percent_layout(rest));
            used = positional.size();
        } else {
            out += convert_percent(positional_value(positional, used++), take_percent_layout(rest));
        }
    }
    // Python lets anything that might be a mapping go unused.
    const bool may_be_unused = values.is(Kind::dict) || values.is(Kind::list) ||
                               values.is(Kind::range) || !values.is_defined();
    if (used < positional.size() && !may_be_unused) {
        fail("the format leaves some of its values unused");
    }
    return Value::string(std::move(out));
}

Value format_braces(std::string_view pattern, std::span<const Value> positional, const Dict& named,
                    Budget& budget) {
    FieldReader fields(positional, named, budget);
    std::string out;
    for (; !pattern.empty(); check_size(out.size())) {
        const char brace = take_one_of(pattern, "{}");
        if (brace == 0) {
            out += take_until(pattern, "{}");
        } else if (take_one_of(pattern, {&brace, 1}) != 0) {
            out += brace;
        } else {
            const std::string_view field = take_until(pattern, "{}");
            if (brace != '{' || take_one_of(pattern, "}") == 0) {
                fail("unmatched or nested braces in a format are not supported");
            }
            out += fields.convert(field);
        }
    }
    return Value::string(std::move(out));
}

Int truncate_to_int(const Value& number) {
    if (number.is_integral()) {
        return number.as_int();
    }
    if (!(std::fabs(number.as_float()) < 0x1p127)) {
        fail("{} as an integer is not supported", number.as_float());
    }
    return static_cast<Int>(number.as_float());
}

}  // namespace halfbyte::jinja
