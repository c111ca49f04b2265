#include "text/jinja/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/error.h"
#include "text/utf8.h"

namespace halfbyte::jinja {
namespace {

constexpr char32_t kSharpS = 0xDF;
constexpr char32_t kCapitalIWithDot = 0x130;
constexpr char32_t kIotaSubscript = 0x345;
constexpr char32_t kCapitalSigma = 0x3A3;
constexpr char32_t kIota = 0x3B9;
constexpr char32_t kFinalSigma = 0x3C2;

bool is_continuation(char byte) {
    return (byte & 0xC0) == 0x80;
}

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

bool has_category(char32_t code, utf8proc_category_t category) {
    return utf8proc_category(code) == category;
}

bool is_cased(char32_t code) {
    return utf8proc_islower(code) || utf8proc_isupper(code) ||
           has_category(code, UTF8PROC_CATEGORY_LT);
}

bool is_case_ignorable(char32_t code) {
    return std::u32string_view(U"'.:·‘’").find(code) != std::u32string_view::npos ||
           has_category(code, UTF8PROC_CATEGORY_MN) || has_category(code, UTF8PROC_CATEGORY_ME) ||
           has_category(code, UTF8PROC_CATEGORY_CF) || has_category(code, UTF8PROC_CATEGORY_LM) ||
           has_category(code, UTF8PROC_CATEGORY_SK);
}

bool meets_cased(std::string_view text, char32_t (*pop)(std::string_view&)) {
    text = drop_while(text, pop, is_case_ignorable);
    return !text.empty() && is_cased(pop(text));
}

// utf8proc maps case one character to one. Python also follows Unicode's SpecialCasing.txt, which
// the next four functions add.

/// The letters that a ligature or ß stands for, which case folding knows, or else the character.
std::u32string spelled_out(char32_t code) {
    std::array<utf8proc_int32_t, 4> folded{};
    int boundary = 0;
    const auto count =
        utf8proc_decompose_char(code, folded.data(), folded.size(), UTF8PROC_CASEFOLD, &boundary);
    if (count < 2 || has_category(code, UTF8PROC_CATEGORY_LU)) {
        return {code};
    }
    return {folded.begin(), folded.begin() + count};
}

void append_upper(std::string& out, char32_t code) {
    for (const char32_t letter : spelled_out(code)) {
        append_code_point(out, utf8proc_toupper(letter));
    }
}

void append_title(std::string& out, char32_t code) {
    const char32_t simple = utf8proc_totitle(code);
    if ((simple != code && code != kSharpS) || !has_category(code, UTF8PROC_CATEGORY_LL)) {
        append_code_point(out, simple);
        return;
    }
    bool begun = false;
    for (const char32_t letter : spelled_out(code)) {
        if (begun) {
            append_code_point(out, letter == kIota ? kIotaSubscript : letter);
        } else {
            append_code_point(out, utf8proc_totitle(letter));
        }
        begun = begun || is_cased(letter);
    }
}

void append_lower(std::string& out, char32_t code, std::string_view before,
                  std::string_view after) {
    if (code == kCapitalIWithDot) {
        out += "i\u0307";
    } else if (code == kCapitalSigma && meets_cased(before, pop_back) &&
               !meets_cased(after, pop_front)) {
        append_code_point(out, kFinalSigma);
    } else {
        append_code_point(out, utf8proc_tolower(code));
    }
}

enum class Capitals { none, first, each_word };

std::string lower_except(std::string_view text, Capitals capitals) {
    std::string out;
    bool capital = capitals != Capitals::none;
    for (std::string_view rest = text; !rest.empty();) {
        const std::string_view before = text.substr(0, text.size() - rest.size());
        const char32_t code = pop_front(rest);
        if (capital) {
            append_title(out, code);
        } else {
            append_lower(out, code, before, rest);
        }
        capital = capitals == Capitals::each_word && !is_cased(code);
    }
    return out;
}

bool all_cased_are(std::string_view text, int (*has_case)(utf8proc_int32_t)) {
    const auto agrees = [&](char32_t code) { return !is_cased(code) || has_case(code) != 0; };
    return drop_while(text, pop_front, agrees).empty() &&
           !drop_while(text, pop_front, std::not_fn(is_cased)).empty();
}

}  // namespace

char32_t pop_front(std::string_view& text) {
    const auto [code, size] = first_char(text);
    text.remove_prefix(size);
    return code;
}

char32_t pop_back(std::string_view& text) {
    const auto [code, size] = last_char(text);
    text.remove_suffix(size);
    return code;
}

void append_code_point(std::string& text, char32_t code) {
    if (!utf8proc_codepoint_valid(code)) {
        fail("the code point U+{:X} is not supported", static_cast<unsigned>(code));
    }
    append_utf8(text, code);
}

std::size_t count_code_points(std::string_view text) {
    return text.size() -
           std::ranges::count_if(text, [](char byte) { return is_continuation(byte); });
}

std::size_t byte_offset(std::string_view text, std::size_t index) {
    for (std::size_t offset = 0; offset < text.size(); ++offset) {
        if (!is_continuation(text[offset]) && index-- == 0) {
            return offset;
        }
    }
    return text.size();
}

bool is_space(char32_t code) {
    return code == '\t' || code == 0x1F || is_line_break(code) ||
           has_category(code, UTF8PROC_CATEGORY_ZS);
}

bool is_line_break(char32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

bool is_letter(char32_t code) {
    return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_decimal(char32_t code) {
    return has_category(code, UTF8PROC_CATEGORY_ND);
}

bool is_alphanumeric(char32_t code) {
    return is_letter(code) || in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_printable(char32_t code) {
    return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

std::string_view strip_left(std::string_view text) {
    return drop_while(text, pop_front, is_space);
}

std::string_view strip_right(std::string_view text) {
    return drop_while(text, pop_back, is_space);
}

std::string to_upper(std::string_view text) {
    std::string out;
    while (!text.empty()) {
        append_upper(out, pop_front(text));
    }
    return out;
}

std::string to_lower(std::string_view text) {
    return lower_except(text, Capitals::none);
}

std::string to_capitalized(std::string_view text) {
    return lower_except(text, Capitals::first);
}

std::string to_title(std::string_view text) {
    return lower_except(text, Capitals::each_word);
}

bool is_upper(std::string_view text) {
    return all_cased_are(text, utf8proc_isupper);
}

bool is_lower(std::string_view text) {
    return all_cased_are(text, utf8proc_islower);
}

}  // namespace halfbyte::jinja
