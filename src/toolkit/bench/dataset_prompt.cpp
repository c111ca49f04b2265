#include "toolkit/bench/dataset_prompt.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <unordered_set>

#include "text/tokenizer/unicode.h"
#include "text/utf8.h"

namespace halfbyte::bench {
namespace {

using Tokens = std::vector<TokenId>;

constexpr double kOpeningBits = 32;      // of the random words that open a piece
constexpr std::size_t kLongestWord = 8;  // in tokens

constexpr std::size_t kRepeatLength = 32;  // far more tokens than prose repeats by chance
constexpr double kHarmlessShare = 0.2;

/// The data set's tokens from `begin` to before `end`.
struct Stretch {
    std::size_t begin = 0;
    std::size_t end = 0;

    std::size_t size() const { return end - begin; }
};

/// What one prompt has not yet taken from a data set.
class UnusedText {
public:
    explicit UnusedText(const Dataset& dataset)
        : ends_(dataset.ends), unused_{{0, dataset.tokens.size()}} {}

    bool empty() const { return unused_.empty(); }

    /// Up to `most` tokens, which stop at a natural end while one is left.
    Stretch take(std::uint64_t draw, std::size_t most) {
        const std::size_t end = unused_end(ends_[draw % ends_.size()]);
        const auto around = std::ranges::lower_bound(unused_, end, {}, &Stretch::end);
        const Stretch taken = {end - std::min(most, end - around->begin), end};

        const Stretch before = {around->begin, taken.begin};
        around->begin = end;
        unused_.insert(around, before);
        std::erase_if(unused_, [](const Stretch& stretch) { return stretch.size() == 0; });
        return taken;
    }

private:
    /// The first that is unused, from `wanted` on and then from the start.
    std::size_t unused_end(std::size_t wanted) const {
        for (const std::size_t from : {wanted, std::size_t{0}}) {
            for (const Stretch& stretch : unused_) {
                const auto end = std::ranges::lower_bound(ends_, std::max(from, stretch.begin + 1));
                if (end != ends_.end() && *end <= stretch.end) {
                    return *end;
                }
            }
        }
        return unused_.front().end;
    }

    const std::vector<std::size_t>& ends_;
    std::vector<Stretch> unused_;  // in order
};

// No token spans the place between a visible character and a space, and the tokens on one side of
// it do not depend on the other. So texts that begin with a space and end with none can be joined
// without being tokenized again. Only the ragged edges of a stretch have to be.

bool is_seam(const Dataset& dataset, std::size_t at) {
    if (at == 0 || at == dataset.tokens.size()) {
        return true;
    }
    const std::string_view before = dataset.tokenizer.bytes_of(dataset.tokens[at - 1]);
    const std::string_view after = dataset.tokenizer.bytes_of(dataset.tokens[at]);
    return after.starts_with(' ') && !before.empty() &&
           static_cast<unsigned char>(before.back()) > ' ';
}

/// Its text, without broken characters or white space at its edges, and after one space.
Tokens tokenize_edge(const Dataset& dataset, Stretch edge) {
    const std::string whole =
        dataset.tokenizer.decode(std::span(dataset.tokens).subspan(edge.begin, edge.size()), false);
    const auto is_ragged = [](char32_t code) { return code == U'\uFFFD' || is_whitespace(code); };

    std::string_view text = whole;
    while (!text.empty() && is_ragged(last_char(text).code)) {
        text.remove_suffix(last_char(text).size);
    }
    while (!text.empty() && first_char(text).code == U'\uFFFD') {
        text.remove_prefix(first_char(text).size);
    }
    const char* space = text.empty() || text.starts_with(' ') ? "" : " ";
    return dataset.tokenizer.encode(space + std::string(text), false);
}

/// The stretch as tokens that can be joined to others. They may be a few more or fewer.
Tokens joinable_tokens(const Dataset& dataset, Stretch stretch) {
    Stretch inner = stretch;
    while (inner.size() > 0 && !is_seam(dataset, inner.begin)) {
        ++inner.begin;
    }
    while (inner.size() > 0 && !is_seam(dataset, inner.end)) {
        --inner.end;
    }
    // Half a word is dropped. More than that is a script which has no spaces.
    const Stretch front = {stretch.begin, inner.begin};
    Tokens tokens = front.size() > kLongestWord ? tokenize_edge(dataset, front) : Tokens();

    tokens.insert(tokens.end(), dataset.tokens.begin() + inner.begin,
                  dataset.tokens.begin() + inner.end);
    std::ranges::copy(tokenize_edge(dataset, {inner.end, stretch.end}), std::back_inserter(tokens));
    return tokens;
}

/// At most `length` tokens, and seldom many fewer. They are gathered from the end backwards.
Tokens cut_text(const Dataset& dataset, const CounterRng& draws, std::size_t length,
                UnusedText& unused) {
    Tokens text;
    bool full = length == 0;
    for (std::uint64_t draw = 0; !full && !unused.empty(); ++draw) {
        const std::size_t room = length - text.size();
        Stretch stretch = unused.take(draws.bits(draw), room);
        full = stretch.size() == room;

        Tokens tokens = joinable_tokens(dataset, stretch);
        while (tokens.size() > room) {
            stretch.begin += std::min(tokens.size() - room, stretch.size());
            tokens = joinable_tokens(dataset, stretch);
        }
        text.insert(text.begin(), tokens.begin(), tokens.end());
        full = full || text.size() == length;
    }
    return text;
}

/// How many tokens end a long run that the prompt has had before.
int count_repeated(const Tokens& tokens) {
    std::unordered_set<std::string_view> runs;
    int repeated = 0;
    for (std::size_t i = 0; i + kRepeatLength <= tokens.size(); ++i) {
        const char* bytes = reinterpret_cast<const char*>(&tokens[i]);
        repeated += runs.emplace(bytes, kRepeatLength * sizeof(TokenId)).second ? 0 : 1;
    }
    return repeated;
}

}  // namespace

DatasetPrompt cut_prompt(const Dataset& dataset, const Request& request) {
    const int opening = std::ceil(kOpeningBits / std::log2(dataset.words.size()));
    UnusedText unused(dataset);

    DatasetPrompt prompt;
    for (const Piece& piece : request.prompt) {
        const CounterRng word_draws = CounterRng(piece.source).fork(0);
        const CounterRng text_draws = CounterRng(piece.source).fork(1);
        const Tokens text =
            cut_text(dataset, text_draws, std::max(piece.length - opening, 0), unused);

        const int words = piece.length - static_cast<int>(text.size());
        for (int i = 0; i < words; ++i) {
            prompt.tokens.push_back(dataset.words[word_draws.bits(i) % dataset.words.size()]);
        }
        prompt.random_words += words;
        prompt.tokens.insert(prompt.tokens.end(), text.begin(), text.end());
    }
    return prompt;
}

std::vector<std::string> prompt_warnings(const Dataset& dataset,
                                         std::span<const Request> requests) {
    double tokens = 0;
    double random_words = 0;
    double repeated = 0;
    for (const Request& request : requests) {
        const DatasetPrompt prompt = cut_prompt(dataset, request);
        tokens += request.input_len();
        random_words += prompt.random_words;
        repeated += count_repeated(prompt.tokens);
    }

    std::vector<std::string> warnings;
    if (repeated > kHarmlessShare * tokens) {
        warnings.push_back(fmt::format(
            "The text of {} repeats itself: {:.0f}% of a prompt has come before in it, which "
            "flatters drafts",
            dataset.source.dataset, 100 * repeated / tokens));
    }
    if (random_words > kHarmlessShare * tokens) {
        warnings.push_back(fmt::format(
            "The prompts, or their prefixes, turns or blocks, are so short that {:.0f}% of their "
            "tokens are the random words that keep them apart in the cache",
            100 * random_words / tokens));
    }
    return warnings;
}

}  // namespace halfbyte::bench
