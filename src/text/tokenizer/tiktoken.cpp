// Kimi's tiktoken.model. The file has only the ranks. The pattern, the reserved tokens and the
// cutting of long texts are those of the Python class that Moonshot ships beside it.

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/files.h"
#include "base/strings.h"
#include "text/tokenizer/byte_level.h"
#include "text/tokenizer/load.h"

namespace halfbyte {
namespace {

constexpr TokenId kReservedTokens = 256;
constexpr TextCuts kKimiCuts{.longest_slice = 400'000, .longest_run = 25'000};

/// Moonshot takes Han out of its two classes of letters by intersection, which PCRE2 lacks. So
/// these list what they leave out: a lookahead would need stack for each letter of a word.
std::string kimi_pattern() {
    return fmt::format(
        R"(\p{{Han}}+|{lead}{upper}*{lower}+{ending}|{lead}{upper}+{lower}*{ending}|{others})",
        fmt::arg("lead", R"([^\r\n\p{L}\p{N}]?)"),
        fmt::arg("upper", R"([^\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{Han}])"),
        fmt::arg("lower", R"([^\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{Han}])"),
        fmt::arg("ending", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"),
        fmt::arg("others", R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"));
}

/// Empty if it is not base64.
std::string spelling_from_base64(std::string_view text) {
    constexpr std::string_view kDigits =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

    const std::string_view digits = text.substr(0, text.find_last_not_of('=') + 1);
    if (text.size() % 4 != 0 || text.size() - digits.size() > 2) {
        return "";
    }
    std::string spelling;
    unsigned bits = 0;
    int count = 0;
    for (const char digit : digits) {
        const std::size_t value = kDigits.find(digit);
        if (value == std::string_view::npos) {
            return "";
        }
        bits = bits << 6 | value;
        count += 6;
        if (count >= 8) {
            count -= 8;
            spelling += spelling_of(bits >> count & 0xFF);
        }
    }
    return spelling;
}

void read_rank(std::string_view line, int number, Vocabulary& vocabulary) {
    const std::string_view token = line.substr(0, line.find_first_of(" \t"));
    const std::string_view digits = trimmed(line.substr(token.size()));

    std::string spelling = spelling_from_base64(token);
    TokenId rank = -1;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), rank).ptr;
    if (spelling.empty() || rank < 0 || end != digits.data() + digits.size()) {
        fail("line {} is not a token in base64 and its rank", number);
    }
    if (!vocabulary.emplace(std::move(spelling), rank).second) {
        fail("line {} repeats an earlier token", number);
    }
}

/// The special tokens follow the ranks, so a gap would give two tokens one id.
void check_ranks(const Vocabulary& vocabulary) {
    std::vector<bool> taken(vocabulary.size());
    for (const auto& [spelling, rank] : vocabulary) {
        if (rank < std::ssize(taken)) {
            taken[rank] = true;
        }
    }
    if (const auto gap = std::find(taken.begin(), taken.end(), false); gap != taken.end()) {
        fail("has {} tokens, but none of rank {}", taken.size(), gap - taken.begin());
    }
    for (int byte = 0; byte < 256; ++byte) {
        if (!vocabulary.contains(spelling_of(byte))) {
            fail("has no token for the byte 0x{:02X}", byte);
        }
    }
}

Vocabulary read_ranks(std::string_view text) {
    Vocabulary vocabulary;
    for (int number = 1; !text.empty(); ++number) {
        const std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(line.size() + 1, text.size()));
        if (!trimmed(line).empty()) {
            read_rank(trimmed(line), number, vocabulary);
        }
    }
    check_ranks(vocabulary);
    return vocabulary;
}

/// tiktoken finds each wherever it is spelled, so the config's other flags mean nothing.
std::vector<AddedToken> name_reserved_tokens(const std::map<TokenId, AddedToken>& declared,
                                             const Vocabulary& vocabulary) {
    const auto first = static_cast<TokenId>(vocabulary.size());
    const TokenId last = first + kReservedTokens - 1;

    std::vector<AddedToken> tokens;
    for (TokenId id = first; id <= last; ++id) {
        tokens.push_back({.content = fmt::format("<|reserved_token_{}|>", id), .special = true});
    }
    for (const auto& [id, token] : declared) {
        if (id < first || id > last) {
            fail(
                "its special tokens have the ids {} to {}, but tokenizer_config.json gives {} to "
                "\"{}\"; the file may be cut short",
                first, last, id, token.content);
        }
        tokens[id - first] = {.content = token.content, .special = token.special};
    }
    for (const AddedToken& token : tokens) {
        if (token.content.empty() || vocabulary.contains(token.content) ||
            std::ranges::count(tokens, token.content, &AddedToken::content) > 1) {
            fail("the special token \"{}\" of tokenizer_config.json is empty or has two ids",
                 token.content);
        }
    }
    return tokens;
}

}  // namespace

TokenizerSpec read_tiktoken_model(const std::filesystem::path& path,
                                  const std::map<TokenId, AddedToken>& declared) {
    const std::string text = read_text_file(path);
    TokenizerSpec spec{
        .pre_tokenizer = {.cuts = kKimiCuts, .splits = {{.pattern = kimi_pattern()}}}};
    try {
        spec.bpe = {.vocabulary = read_ranks(text), .ignore_merges = true, .ids_are_ranks = true};
        spec.added_tokens = name_reserved_tokens(declared, spec.bpe.vocabulary);
    } catch (const Error& error) {
        fail("{}: {}", path.string(), error.what());
    }
    return spec;
}

}  // namespace halfbyte
