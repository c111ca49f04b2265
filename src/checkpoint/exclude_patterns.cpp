#include "checkpoint/exclude_patterns.h"

#include <fnmatch.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <memory>

namespace halfbyte {
namespace {

using Names = std::span<const std::string_view>;

Names starting_with(Names sorted, std::string_view prefix) {
    const auto head = [&](std::string_view name) { return name.substr(0, prefix.size()); };
    return std::ranges::equal_range(sorted, prefix, {}, head);
}

std::string_view module_of(std::string_view tensor) {
    return tensor.substr(0, tensor.rfind('.'));
}

/// "mlp.gate" is in "model.mlp.gate.weight", but not in "model.mlp.gate_proj.weight".
bool has_parts(std::string_view name, std::string_view parts) {
    for (auto at = name.find(parts); at != std::string_view::npos; at = name.find(parts, at + 1)) {
        const std::size_t end = at + parts.size();
        if ((at == 0 || name[at - 1] == '.') && (end == name.size() || name[end] == '.')) {
            return true;
        }
    }
    return false;
}

bool name_matches_any(std::string_view pattern, Names names) {
    if (pattern.ends_with('.')) {
        pattern.remove_suffix(1);
    }
    const auto matches = [&](std::string_view name) { return has_parts(name, pattern); };
    // Lists of thousands of full names are common; the first search settles those quickly.
    return std::ranges::any_of(starting_with(names, pattern), matches) ||
           std::ranges::any_of(names, matches);
}

bool glob_matches_any(const std::string& glob, Names names) {
    const std::string as_parent = glob + ".*";
    const std::string fixed_start = glob.substr(0, glob.find_first_of("*?[\\"));
    return std::ranges::any_of(starting_with(names, fixed_start), [&](std::string_view view) {
        const std::string name(view);
        return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0 ||
               ::fnmatch(as_parent.c_str(), name.c_str(), 0) == 0;
    });
}

bool regex_matches_any(std::string_view regex, Names names) {
    const auto bytes = [](std::string_view text) {
        return reinterpret_cast<PCRE2_SPTR>(text.data());
    };
    int error = 0;
    PCRE2_SIZE error_offset = 0;
    const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
        pcre2_compile(bytes(regex), regex.size(), 0, &error, &error_offset, nullptr),
        pcre2_code_free);
    if (!code) {
        return false;
    }
    pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);

    // An expression that exhausts PCRE2's limits counts as a match, which also ends the search.
    const auto matches = [&](std::string_view name) {
        return pcre2_match(code.get(), bytes(name), name.size(), 0, 0, match.get(), nullptr) !=
               PCRE2_ERROR_NOMATCH;
    };
    return std::ranges::any_of(
        names, [&](std::string_view name) { return matches(module_of(name)) || matches(name); });
}

}  // namespace

bool pattern_matches_any(const std::string& pattern, Names sorted_names) {
    if (pattern.starts_with("re:")) {
        return regex_matches_any(std::string_view(pattern).substr(3), sorted_names);
    }
    if (pattern.find_first_of("*?[") != std::string::npos) {
        return glob_matches_any(pattern, sorted_names);
    }
    return name_matches_any(pattern, sorted_names);
}

}  // namespace halfbyte
