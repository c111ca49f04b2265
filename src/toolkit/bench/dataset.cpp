#include "toolkit/bench/dataset.h"

#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "text/utf8.h"
#include "toolkit/common/documents.h"

namespace halfbyte::bench {
namespace {

// About 4 million tokens, which is more than any context holds.
constexpr std::size_t kMostMebibytes = 16;

// The space keeps the line ends from joining the last token of the passage before.
constexpr std::string_view kBeforePassage = " \n\n";

// In a line of prose that has gone on for so many tokens, a prompt may also end...
constexpr std::size_t kLongLine = 128;     // with a sentence
constexpr std::size_t kEndlessLine = 512;  // anywhere

/// A server would take the spelling of a special token for the token, so a space breaks it up.
std::vector<TokenId> encode_as_text(const Tokenizer& tokenizer, const std::string& text) {
    const auto is_special = [&](TokenId id) { return tokenizer.is_special(id); };
    std::vector<TokenId> tokens = tokenizer.encode(text, false);
    if (std::ranges::none_of(tokens, is_special)) {
        return tokens;
    }
    std::string broken_up;
    for (const TokenId id : tokens) {
        std::string spelling(tokenizer.bytes_of(id));
        broken_up += is_special(id) ? spelling.insert(first_char(spelling).size, " ") : spelling;
    }
    tokens = tokenizer.encode(to_valid_utf8(broken_up), false);
    std::erase_if(tokens, is_special);  // one of a single character cannot be broken up
    return tokens;
}

/// Those within the prose that runs from the token `begin` to the last.
void add_prose_ends(Dataset& dataset, std::size_t begin) {
    std::size_t last_end = begin;
    char last_letter = '\0';
    std::string gap;  // the white space since that letter

    for (std::size_t i = begin; i < dataset.tokens.size(); ++i) {
        const std::string_view bytes = dataset.tokenizer.bytes_of(dataset.tokens[i]);
        const std::string_view letters = trimmed(bytes);
        if (letters.empty()) {
            gap += bytes;
            continue;
        }
        gap.append(bytes.begin(), letters.begin());

        const bool after_stop = last_letter == '.' || last_letter == '?' || last_letter == '!';
        const bool wraps = !after_stop && letters.front() >= 'a' && letters.front() <= 'z';
        const bool ends_line = gap.find('\n') != std::string::npos && !wraps;
        const bool ends_sentence = after_stop && !gap.empty() && i >= last_end + kLongLine;
        if (last_letter != '\0' && (ends_line || ends_sentence || i >= last_end + kEndlessLine)) {
            dataset.ends.push_back(i);
            last_end = i;
        }
        last_letter = letters.back();
        gap.assign(letters.end(), bytes.end());
    }
}

}  // namespace

std::vector<TokenId> whole_words(const Tokenizer& tokenizer) {
    const auto is_letter = [](char letter) { return letter >= 'a' && letter <= 'z'; };

    std::vector<TokenId> words;
    for (TokenId id = 0; id < tokenizer.vocab_size(); ++id) {
        const std::string_view word = tokenizer.bytes_of(id);
        if (word.size() > 1 && word.front() == ' ' &&
            std::ranges::all_of(word.substr(1), is_letter) &&
            tokenizer.encode(word, false) == std::vector{id}) {
            words.push_back(id);
        }
    }
    return words;
}

Dataset read_dataset(const std::filesystem::path& path, const Tokenizer& tokenizer,
                     int longest_prompt) {
    const Documents documents = read_passages(path, kMostMebibytes << 20);
    Dataset dataset = {.source = {std::string(documents.kind), path.filename()},
                       .tokenizer = tokenizer,
                       .words = whole_words(tokenizer)};
    if (dataset.words.size() < 2) {
        fail("the vocabulary has too few whole words to keep prompts apart with");
    }

    std::unordered_set<std::string_view> seen;  // a system message may stand in every record
    int repeats = 0;
    for (const std::vector<Passage>& record : documents.records) {
        for (const Passage& passage : record) {
            if (!seen.insert(passage.text).second) {
                ++repeats;
                continue;
            }
            const std::size_t begin = dataset.tokens.size();
            std::ranges::copy(encode_as_text(tokenizer, std::string(kBeforePassage) + passage.text),
                              std::back_inserter(dataset.tokens));
            if (passage.role == Passage::Role::prose) {
                add_prose_ends(dataset, begin);
            }
            if (passage.role != Passage::Role::other) {
                dataset.ends.push_back(dataset.tokens.size());
            }
        }
    }

    const std::string amount = fmt::format(
        "{} tokens{}{}", dataset.tokens.size(),
        documents.whole ? "" : fmt::format(" in its first {} MiB", kMostMebibytes),
        repeats == 0 ? "" : fmt::format(", without {} texts that repeat an earlier one", repeats));
    if (dataset.ends.empty()) {
        fail(R"({}: has no message from "user" or "human" for a prompt to end with)",
             path.string());
    }
    if (std::ssize(dataset.tokens) < longest_prompt) {
        fail(
            "{}: has {}, but the longest prompt needs {}. Repeating the text would flatter drafts, "
            "so give a larger file, or shorten the prompts with --input-len or --scale",
            path.string(), amount, longest_prompt);
    }
    log_info("{}: {}; places for a prompt to end: {}", path.string(), amount, dataset.ends.size());
    return dataset;
}

}  // namespace halfbyte::bench
