#include "base/suggest.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <span>

#include "base/strings.h"

namespace halfbyte {
namespace {

constexpr std::size_t kMostSuggestions = 3;
constexpr std::size_t kShortestPart = 3;
constexpr std::size_t kMostEdits = 3;

/// Case, leading dashes and the kind of hyphen make no difference.
std::string plain_spelling(std::string_view word) {
    std::string plain = ascii_lower_case(word);
    std::ranges::replace(plain, '_', '-');
    return plain.erase(0, plain.find_first_not_of('-'));
}

/// How many letters must be added, dropped, changed, or swapped with the next.
std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector edits(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
    for (std::size_t i = 0; i <= from.size(); ++i) {
        for (std::size_t j = 0; j <= to.size(); ++j) {
            if (i == 0 || j == 0) {
                edits[i][j] = i + j;
                continue;
            }
            edits[i][j] = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1,
                                    edits[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
            if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
                edits[i][j] = std::min(edits[i][j], edits[i - 2][j - 2] + 1);
            }
        }
    }
    return edits.back().back();
}

/// Closest is a word that was begun, then one with a few edits, then one that holds the other.
std::optional<std::size_t> distance_between(const std::string& typed, const std::string& known) {
    if (typed == known) {
        return 0;
    }
    const bool long_enough = std::min(typed.size(), known.size()) >= kShortestPart;
    if (long_enough && known.starts_with(typed)) {
        return 1;
    }
    const std::size_t allowed = std::min(kMostEdits, (typed.size() + 1) / 4);
    if (const std::size_t edits = edit_distance(typed, known); edits <= allowed) {
        return 1 + edits;
    }
    if (long_enough && (known.find(typed) != std::string::npos || typed.starts_with(known))) {
        return 2 + kMostEdits;
    }
    return std::nullopt;
}

}  // namespace

std::string did_you_mean(std::string_view typed, const std::vector<std::string>& known) {
    std::map<std::size_t, std::vector<std::string>> by_distance;
    for (const std::string& word : known) {
        if (const auto distance = distance_between(plain_spelling(typed), plain_spelling(word))) {
            by_distance[*distance].push_back(word);
        }
    }
    if (by_distance.empty()) {
        return "";
    }

    const std::vector<std::string>& closest = by_distance.begin()->second;
    const auto shown = std::span(closest).first(std::min(closest.size(), kMostSuggestions));
    return fmt::format("; did you mean {}?", fmt::join(shown, " or "));
}

}  // namespace halfbyte
