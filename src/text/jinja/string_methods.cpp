#include <algorithm>

#include "text/jinja/builtins.h"
#include "text/jinja/conversions.h"
#include "text/jinja/iteration.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace halfbyte::jinja {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

enum class Side { left, right, both };

template <std::string (*kConvert)(std::string_view)>
Value convert_case(Call& call) {
    return Value::string(kConvert(call.text()));
}

template <bool (*kHasCase)(std::string_view)>
Value text_has_case(Call& call) {
    return Value::boolean(kHasCase(call.text()));
}

template <bool (*kAccepts)(char32_t)>
Value consists_of(Call& call) {
    const std::string_view text = call.text();
    return Value::boolean(!text.empty() && drop_while(text, pop_front, kAccepts).empty());
}

/// Python also counts some superscripts and circled numbers, which utf8proc cannot single out.
bool is_digit(char32_t code) {
    if (is_alphanumeric(code) && !is_letter(code) && !is_decimal(code)) {
        fail("'isdigit' is not supported for U+{:04X}", static_cast<unsigned>(code));
    }
    return is_decimal(code);
}

Value is_ascii(Call& call) {
    return Value::boolean(call.self.size() == call.self.text().size());
}

template <Side kSide>
Value strip(Call& call) {
    const Value characters = call.optional("chars");
    std::u32string unwanted;
    for (auto rest = characters.is(Kind::none) ? "" : characters.text(); !rest.empty();) {
        unwanted += pop_front(rest);
    }
    std::string_view text = call.self.text();
    const auto is_unwanted = [&](char32_t code) {
        call.budget.touch(1 + unwanted.size());
        return characters.is(Kind::none) ? is_space(code) : unwanted.find(code) != kNowhere;
    };
    if (kSide != Side::right) {
        text = drop_while(text, pop_front, is_unwanted);
    }
    if (kSide != Side::left) {
        text = drop_while(text, pop_back, is_unwanted);
    }
    return text.size() == call.self.text().size() ? call.self : Value::string(text);
}

void add_piece(std::vector<Value>& pieces, std::string_view piece, Budget& budget) {
    budget.step();
    check_items(pieces.size());
    pieces.push_back(Value::string(piece));
}

std::string_view separator_text(const Value& separator, Call& call) {
    if (separator.text().empty()) {
        fail("the separator is empty");
    }
    call.budget.search(call.self.weight(), separator.weight());
    return separator.text();
}

/// Removes the piece before the first separator, or after the last, with that separator.
std::optional<std::string_view> cut(std::string_view& text, std::string_view separator, Side side) {
    const std::size_t at = side == Side::left ? text.find(separator) : text.rfind(separator);
    if (at == kNowhere) {
        return std::nullopt;
    }
    const std::string_view before = text.substr(0, at);
    const std::string_view after = text.substr(at + separator.size());
    text = side == Side::left ? after : before;
    return side == Side::left ? before : after;
}

/// Removes the first or the last word.
std::string_view cut_word(std::string_view& text, Side side) {
    const std::string_view whole = text;
    text = drop_while(text, side == Side::left ? pop_front : pop_back, std::not_fn(is_space));
    return side == Side::left ? whole.substr(0, whole.size() - text.size())
                              : whole.substr(text.size());
}

template <Side kSide>
Value split(Call& call) {
    const Value separator = call.optional("sep");
    const Int limit = call.integer("maxsplit", -1);
    std::string_view text = call.text();
    std::vector<Value> pieces;
    const auto may_split = [&] { return static_cast<Int>(pieces.size()) != limit; };

    if (separator.is(Kind::none)) {
        const auto skip_space = kSide == Side::left ? strip_left : strip_right;
        for (text = skip_space(text); !text.empty(); text = skip_space(text)) {
            add_piece(pieces, may_split() ? cut_word(text, kSide) : std::exchange(text, {}),
                      call.budget);
        }
    } else {
        const std::string_view mark = separator_text(separator, call);
        while (const auto piece = may_split() ? cut(text, mark, kSide) : std::nullopt) {
            add_piece(pieces, *piece, call.budget);
        }
        add_piece(pieces, text, call.budget);
    }
    if (kSide == Side::right) {
        std::reverse(pieces.begin(), pieces.end());
    }
    return Value::list(std::move(pieces));
}

template <Side kSide>
Value partition(Call& call) {
    const Value separator = call.required("sep");
    std::string_view rest = call.text();
    const auto piece = cut(rest, separator_text(separator, call), kSide);
    std::vector<Value> parts = {Value::string(piece.value_or(rest)),
                                piece ? separator : Value::string(""),
                                Value::string(piece ? rest : "")};
    if (kSide == Side::right) {
        std::swap(parts.front(), parts.back());
    }
    return Value::tuple(std::move(parts));
}

Value split_lines(Call& call) {
    const bool keep_ends = call.integer("keepends", 0) != 0;
    std::vector<Value> lines;
    for (std::string_view rest = call.text(); !rest.empty();) {
        const std::string_view line = rest;
        rest = drop_while(rest, pop_front, std::not_fn(is_line_break));
        const std::size_t length = line.size() - rest.size();
        rest.remove_prefix(rest.starts_with("\r\n") ? 2 : byte_offset(rest, 1));
        add_piece(lines, line.substr(0, keep_ends ? line.size() - rest.size() : length),
                  call.budget);
    }
    return Value::list(std::move(lines));
}

/// The part of a string that a search's `start` and `end` arguments leave.
struct Window {
    Value part;
    Int start = 0;
    /// False if it starts after its end, so that not even an empty string is found.
    bool exists = true;
};

Window take_window(Call& call) {
    const Value start = call.optional("start");
    const Value end = call.optional("end");
    if (start.is(Kind::none) && end.is(Kind::none)) {
        return {call.self};
    }
    const Int size = call.self.size();
    const auto resolve = [size](const Value& index, Int fallback) {
        const Int given = index.is(Kind::none) ? fallback : index.as_int();
        return given < 0 ? std::max<Int>(given + size, 0) : given;
    };
    const Int from = resolve(start, 0);
    return {get_slice(call.self, start, end, Value::none(), call.budget), from,
            from <= std::min(resolve(end, size), size)};
}

template <Side kSide>
bool has_affix(std::string_view text, std::string_view affix) {
    return kSide == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side kSide>
Value starts_or_ends_with(Call& call) {
    const Value wanted = call.required("affix");
    const Window window = take_window(call);
    call.budget.touch(wanted.weight());
    for (const Value& affix : wanted.is(Kind::tuple) ? wanted.items() : std::span(&wanted, 1)) {
        if (has_affix<kSide>(window.part.text(), affix.text()) && window.exists) {
            return Value::boolean(true);
        }
    }
    return Value::boolean(false);
}

template <Side kSide>
Value remove_affix(Call& call) {
    const Value affix = call.required("affix");
    std::string_view text = call.text();
    if (has_affix<kSide>(text, affix.text())) {
        cut(text, affix.text(), kSide);
    }
    return Value::string(text);
}

template <Side kSide>
Value find(Call& call) {
    const Value wanted = call.required("sub");
    const Window window = take_window(call);
    const std::string_view text = window.part.text();
    call.budget.search(text.size(), wanted.weight());
    const auto at = kSide == Side::left ? text.find(wanted.text()) : text.rfind(wanted.text());
    if (at == kNowhere || !window.exists) {
        return Value::integer(-1);
    }
    return Value::integer(window.start + count_code_points(text.substr(0, at)));
}

template <Side kSide>
Value index_in_text(Call& call) {
    Value position = find<kSide>(call);
    if (position.as_int() < 0) {
        fail("'{}' did not find the substring", call.name);
    }
    return position;
}

Value count_in_text(Call& call) {
    const Value wanted = call.required("sub");
    const Window window = take_window(call);
    if (wanted.text().empty()) {
        return Value::integer(window.exists ? window.part.size() + 1 : 0);
    }
    call.budget.search(window.part.weight(), wanted.weight());
    Int found = 0;
    for (std::string_view rest = window.part.text(); cut(rest, wanted.text(), Side::left);) {
        ++found;
    }
    return Value::integer(found);
}

Value replace_in_text(Call& call) {
    const Value old = call.required("old");
    const Value replacement = call.required("new");
    const Int limit = call.integer("count", -1);
    const std::string_view wanted = old.text();
    const std::string_view inserted = replacement.text();

    std::string_view rest = call.text();
    call.budget.search(rest.size(), wanted.size());
    std::string out;
    for (Int done = 0; done != limit; ++done) {
        std::size_t at = rest.find(wanted);
        if (wanted.empty() && done > 0) {  // It matches between every two characters.
            at = rest.empty() ? kNowhere : byte_offset(rest, 1);
        }
        if (at == kNowhere) {
            break;
        }
        out.append(rest.substr(0, at)).append(inserted);
        check_size(out.size());
        rest.remove_prefix(at + wanted.size());
    }
    return Value::string(std::move(out.append(rest)));
}

Value join_with_text(Call& call) {
    const Cursor next = iterate(call.required("iterable"), call.budget);
    std::string out;
    std::string_view separator;
    while (const auto item = next()) {
        out.append(std::exchange(separator, call.self.text())).append(item->text());
        check_size(out.size());
    }
    return Value::string(std::move(out));
}

Int missing_width(Call& call) {
    return std::max<Int>(call.required("width").as_int(), call.self.size()) - call.self.size();
}

template <Side kSide>
Value justify(Call& call) {
    const Int margin = missing_width(call);
    Value fill = call.take("fillchar").value_or(Value::string(" "));
    if (call.self.is_marked()) {
        fill = escape_html(fill);
    }
    if (count_code_points(fill.text()) != 1) {
        fail("'{}' needs a single character to fill with", call.name);
    }
    Int left = kSide == Side::left ? 0 : margin;
    if (kSide == Side::both) {
        left = margin / 2 + (margin % 2 == 1 && call.self.size() % 2 == 0 ? 1 : 0);
    }
    return Value::string(repeat(fill.text(), left).append(call.text()) +
                         repeat(fill.text(), margin - left));
}

Value zero_fill(Call& call) {
    std::string text(call.text());
    const bool has_sign = text.starts_with('-') || text.starts_with('+');
    return Value::string(text.insert(has_sign ? 1 : 0, repeat("0", missing_width(call))));
}

Value format_text(Call& call) {
    const std::vector<Value> positional = call.remaining_positional();
    return format_braces(call.text(), positional, call.remaining_named(), call.budget);
}

constexpr Builtin kMethods[] = {
    {"capitalize", convert_case<to_capitalized>},
    {"casefold"},
    {"center", justify<Side::both>},
    {"count", count_in_text},
    {"encode"},
    {"endswith", starts_or_ends_with<Side::right>},
    {"expandtabs"},
    {"find", find<Side::left>},
    {"format", format_text},
    {"format_map"},
    {"index", index_in_text<Side::left>},
    {"isalnum", consists_of<is_alphanumeric>},
    {"isalpha", consists_of<is_letter>},
    {"isascii", is_ascii},
    {"isdecimal", consists_of<is_decimal>},
    {"isdigit", consists_of<is_digit>},
    {"isidentifier"},
    {"islower", text_has_case<is_lower>},
    {"isnumeric"},
    {"isprintable"},
    {"isspace", consists_of<is_space>},
    {"istitle"},
    {"isupper", text_has_case<is_upper>},
    {"join", join_with_text},
    {"ljust", justify<Side::left>},
    {"lower", convert_case<to_lower>},
    {"lstrip", strip<Side::left>},
    {"maketrans"},
    {"partition", partition<Side::left>},
    {"removeprefix", remove_affix<Side::left>},
    {"removesuffix", remove_affix<Side::right>},
    {"replace", replace_in_text},
    {"rfind", find<Side::right>},
    {"rindex", index_in_text<Side::right>},
    {"rjust", justify<Side::right>},
    {"rpartition", partition<Side::right>},
    {"rsplit", split<Side::right>},
    {"rstrip", strip<Side::right>},
    {"split", split<Side::left>},
    {"splitlines", split_lines},
    {"startswith", starts_or_ends_with<Side::left>},
    {"strip", strip<Side::both>},
    {"swapcase"},
    {"title", convert_case<to_title>},
    {"translate"},
    {"upper", convert_case<to_upper>},
    {"zfill", zero_fill},
};

}  // namespace

std::span<const Builtin> string_methods() {
    return kMethods;
}

}  // namespace halfbyte::jinja
