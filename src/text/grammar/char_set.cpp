#include "text/grammar/char_set.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>

namespace halfbyte::grammar {
namespace {

constexpr CharRange kSurrogates = {0xD800, 0xDFFF};

using Categories = std::map<std::string_view, std::vector<CharRange>>;

Categories list_categories() {
    Categories categories;
    const auto category_of = [](char32_t code) {
        return utf8proc_category(static_cast<utf8proc_int32_t>(code));
    };
    char32_t first = 0;
    for (char32_t code = 0; code <= kLastChar; ++code) {
        if (code == kLastChar || category_of(code + 1) != category_of(code)) {
            const char* name = utf8proc_category_string(static_cast<utf8proc_int32_t>(code));
            categories[name].push_back({first, code});
            first = code + 1;
        }
    }
    return categories;
}

}  // namespace

CharSet::CharSet(std::vector<CharRange> ranges) {
    const auto append = [&](char32_t first, char32_t last) {
        if (first > last) {
            return;
        }
        if (!ranges_.empty() && first <= ranges_.back().last + 1) {
            ranges_.back().last = std::max(ranges_.back().last, last);
        } else {
            ranges_.push_back({first, last});
        }
    };
    std::ranges::sort(ranges, {}, &CharRange::first);
    for (const CharRange& range : ranges) {
        append(range.first, std::min<char32_t>(range.last, kSurrogates.first - 1));
    }
    for (const CharRange& range : ranges) {
        append(std::max<char32_t>(range.first, kSurrogates.last + 1), range.last);
    }
}

CharSet CharSet::category(std::string_view name) {
    static const Categories categories = list_categories();
    std::vector<CharRange> found;
    for (const auto& [category, ranges] : categories) {
        if (!name.empty() && category.starts_with(name)) {
            found.insert(found.end(), ranges.begin(), ranges.end());
        }
    }
    return CharSet(std::move(found));
}

CharSet CharSet::operator~() const {
    std::vector<CharRange> gaps;
    char32_t next = 0;
    for (const CharRange& range : ranges_) {
        if (range.first > next) {
            gaps.push_back({next, range.first - 1});
        }
        next = range.last + 1;
    }
    gaps.push_back({next, kLastChar});
    return CharSet(std::move(gaps));
}

CharSet CharSet::operator|(const CharSet& other) const {
    std::vector<CharRange> both = ranges_;
    both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
    return CharSet(std::move(both));
}

bool CharSet::contains(char32_t code) const {
    const auto range = std::ranges::lower_bound(ranges_, code, {}, &CharRange::last);
    return range != ranges_.end() && range->first <= code;
}

const CharSet& plain_chars() {
    static const CharSet plain = ~CharSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}, {'<', '<'}};
    return plain;
}

}  // namespace halfbyte::grammar
