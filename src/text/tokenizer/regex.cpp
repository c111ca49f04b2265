#include "text/tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <limits>
#include <new>
#include <string>

#include "base/error.h"
#include "text/utf8.h"

namespace halfbyte {
namespace {

std::string describe(int error) {
    std::array<PCRE2_UCHAR, 256> message{};
    pcre2_get_error_message(error, message.data(), message.size());
    return reinterpret_cast<const char*>(message.data());
}

/// PCRE2 accepts these but reads them otherwise: `[a&&b]` is an intersection only to Oniguruma,
/// and `x{1,3}+` is possessive only to PCRE2.
void refuse_foreign_syntax(std::string_view pattern) {
    bool foreign = pattern.find("&&") != std::string_view::npos;
    for (auto end = pattern.find("}+"); end != std::string_view::npos && end > 0;
         end = pattern.find("}+", end + 1)) {
        const std::string_view before =
            pattern.substr(0, pattern.find_last_not_of("0123456789,", end - 1) + 1);
        foreign = foreign || (before.ends_with("{") && !before.ends_with("\\x{"));
    }
    if (foreign) {
        fail("the pattern {} uses `&&` or `{{n,m}}+`, which is not supported", pattern);
    }
}

bool is_script(std::string_view name) {
    const std::string probe = fmt::format(R"(\p{{sc:{}}})", name);
    int error = 0;
    PCRE2_SIZE offset = 0;
    const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
        pcre2_compile(reinterpret_cast<PCRE2_SPTR>(probe.data()), probe.size(), PCRE2_UTF, &error,
                      &offset, nullptr),
        pcre2_code_free);
    return code != nullptr;
}

/// To PCRE2, `\p{Han}` also has what Han shares with other scripts, such as "。". To Oniguruma and
/// to tiktoken it is the script alone, which PCRE2 calls `\p{sc:Han}`.
std::string with_exact_scripts(std::string_view pattern) {
    constexpr std::size_t kLongestName = 32;

    std::string result;
    while (!pattern.empty()) {
        const bool is_property = pattern.starts_with(R"(\p{)") || pattern.starts_with(R"(\P{)");
        const std::string_view start =
            pattern.substr(0, is_property ? 3 : (pattern[0] == '\\' ? 2 : 1));
        result += start;
        pattern.remove_prefix(start.size());

        const std::string_view name = pattern.substr(0, kLongestName);
        if (is_property && is_script(name.substr(0, name.find('}')))) {
            result += "sc:";
        }
    }
    return result;
}

using MatchContext = std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)>;

/// PCRE2 stops a pattern that runs away after ten million backtracking steps. A long run of spaces
/// honestly takes a few for each, so a long text gets more.
MatchContext step_limit_for(std::size_t bytes) {
    constexpr std::size_t kDefaultSteps = 10'000'000;
    constexpr std::size_t kMostSteps = std::numeric_limits<std::uint32_t>::max();
    const std::size_t steps = std::min(64 * bytes, kMostSteps);

    MatchContext context(nullptr, pcre2_match_context_free);
    if (steps > kDefaultSteps) {
        context.reset(pcre2_match_context_create(nullptr));
        if (!context) {
            throw std::bad_alloc();
        }
        pcre2_set_match_limit(context.get(), steps);
    }
    return context;
}

}  // namespace

Regex::Regex(std::string_view pattern, bool is_literal) {
    if (!is_literal) {
        refuse_foreign_syntax(pattern);
    }
    const std::string own = is_literal ? std::string(pattern) : with_exact_scripts(pattern);
    const std::uint32_t options =
        is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(own.data()), own.size(),
                              PCRE2_UTF | options, &error, &offset, nullptr),
                pcre2_code_free);
    if (!code_) {
        fail("the pattern {} does not compile: {} at byte {}", own, describe(error), offset);
    }
    // Where executable memory is forbidden this fails, and the interpreter runs instead.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

void Regex::for_each_match(std::string_view text,
                           const std::function<void(std::size_t, std::size_t)>& on_match) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (!match) {
        throw std::bad_alloc();
    }
    const PCRE2_SIZE* found = pcre2_get_ovector_pointer(match.get());
    const MatchContext limit = step_limit_for(text.size());

    std::size_t last_end = std::string_view::npos;
    for (std::size_t start = 0; start < text.size();) {
        const int status =
            pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), start,
                        PCRE2_NO_UTF_CHECK, match.get(), limit.get());
        if (status == PCRE2_ERROR_NOMATCH) {
            return;
        }
        if (status < 0) {
            fail("the tokenizer's pattern cannot split this text: {}", describe(status));
        }
        if (found[1] == last_end) {  // an empty match straight after another does not count
            start += first_char(text.substr(start)).size;
            continue;
        }
        on_match(found[0], found[1]);
        start = last_end = found[1];
    }
}

}  // namespace halfbyte
