#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "text/tokenizer/unicode_tables.h"
#include "text/utf8.h"

namespace halfbyte {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

constexpr auto kNfcOptions = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);

// Nothing below this changes under NFC, or combines with what comes before it.
constexpr char32_t kFirstCombiningMark = 0x300;

// A vowel that utf8proc takes for "no final consonant" and deletes after a Hangul syllable.
constexpr char32_t kHangulOYae = 0x11A7;

// The two joiners, and the circled and squared letters, which are symbols by category.
constexpr std::array<CodeRange, 5> kOtherWordCharacters{{{0x200C, 0x200D},
                                                         {0x24B6, 0x24E9},
                                                         {0x1F130, 0x1F149},
                                                         {0x1F150, 0x1F169},
                                                         {0x1F170, 0x1F189}}};

template <class Range, std::size_t kSize>
const Range* find_range(const std::array<Range, kSize>& ranges, char32_t code) {
    if (code < ranges.front().first) {
        return nullptr;
    }
    const auto found = std::ranges::lower_bound(ranges, code, {}, &Range::last);
    return found != ranges.end() && found->first <= code ? &*found : nullptr;
}

utf8proc_category_t category_of(char32_t code) {
    const StandIn* stand_in = find_range(kStandIns, code);
    return utf8proc_category(static_cast<int>(stand_in != nullptr ? stand_in->code : code));
}

int combining_class(utf8proc_int32_t code) {
    return utf8proc_get_property(code)->combining_class;
}

bool is_left_alone_by_nfc(char32_t code) {
    return code == kHangulOYae || find_range(kUnnormalized, code) != nullptr ||
           find_range(kStandIns, code) != nullptr;
}

void append_decomposed(Codes& codes, char32_t code) {
    std::array<utf8proc_int32_t, 8> parts{};
    const auto count = utf8proc_decompose_char(static_cast<int>(code), parts.data(), parts.size(),
                                               kNfcOptions, nullptr);
    ensure(count > 0 && count <= std::ssize(parts), "a character has a short decomposition");
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
}

/// utf8proc would do this too, but in time quadratic in a run of marks.
void sort_marks(Codes& codes) {
    const auto is_mark = [](utf8proc_int32_t code) { return combining_class(code) != 0; };
    for (auto end = codes.begin(); end != codes.end();) {
        const auto begin = std::find_if(end, codes.end(), is_mark);
        end = std::find_if_not(begin, codes.end(), is_mark);
        if (end - begin > 1) {
            std::ranges::stable_sort(begin, end, {}, combining_class);
        }
    }
}

void append_nfc(std::string& result, std::string_view text, Meter& meter) {
    // Two bytes can make three codes, in a list that doubles as it grows and is then sorted.
    const std::size_t scratch_bytes = 18 * text.size();
    meter.spend(scratch_bytes);

    Codes codes;
    while (!text.empty()) {
        meter.advance(1);
        const auto [code, size] = first_char(text);
        append_decomposed(codes, code);
        text.remove_prefix(size);
    }
    sort_marks(codes);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), kNfcOptions));
    for (const utf8proc_int32_t code : codes) {
        append_utf8(result, code);
    }
    meter.refund(scratch_bytes);
}

}  // namespace

std::string to_nfc(std::string_view text, Meter& meter) {
    meter.spend(text.size());
    std::string result;
    result.reserve(text.size());

    // The text is cut into stretches that do not affect each other. Most need no work.
    std::size_t start = 0;
    bool may_change = false;
    const auto end_stretch = [&](std::size_t end) {
        if (may_change) {
            append_nfc(result, text.substr(start, end - start), meter);
        } else {
            result += text.substr(start, end - start);
        }
        start = end;
        may_change = false;
    };
    for (std::size_t offset = 0; offset < text.size();) {
        const auto [code, size] = first_char(text.substr(offset));
        meter.advance(size);
        if (code < kFirstCombiningMark) {
            end_stretch(offset);
        } else if (is_left_alone_by_nfc(code)) {
            end_stretch(offset);
            end_stretch(offset + size);
        } else {
            may_change = true;
        }
        offset += size;
    }
    end_stretch(text.size());
    return result;
}

std::string with_stand_ins(std::string_view text, Meter& meter) {
    std::string result(text);
    for (std::size_t offset = 0; offset < text.size();) {
        const auto [code, size] = first_char(text.substr(offset));
        meter.advance(size);
        if (const StandIn* stand_in = find_range(kStandIns, code)) {
            std::string bytes;
            append_utf8(bytes, stand_in->code);
            result.replace(offset, size, bytes);
        }
        offset += size;
    }
    return result;
}

bool is_whitespace(char32_t code) {
    const utf8proc_category_t category = category_of(code);
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(char32_t code) {
    // In utf8proc's order, the letters and marks run into the decimal and letter-like numbers.
    const utf8proc_category_t category = category_of(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || find_range(kOtherWordCharacters, code) != nullptr;
}

}  // namespace halfbyte
