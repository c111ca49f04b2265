#include "toolkit/eval/tasks.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace halfbyte::eval {
namespace {

constexpr int kRecallMaxTokens = 4096;
constexpr std::array kUsualLengths = {1024, 4096, 16'384};
constexpr std::array<std::string_view, 5> kFiller = {"The grass is green.", "The sky is blue.",
                                                     "The sun is yellow.", "The road is long.",
                                                     "The river is wide."};

Grade holds_code(std::string_view response, const std::string& expected) {
    if (response.find(expected) != std::string_view::npos) {
        return {expected, true};
    }
    static const Regex code("[0-9]{5}");
    const std::vector<std::string> codes = find_all(code, response);
    return codes.empty() ? Grade() : Grade{codes.front(), false};
}

/// Each sentence comes equally often, so that the number of tokens does not depend on the seed.
std::string make_message(int sentences, int depth, const std::string& code, const CounterRng& rng) {
    std::vector<std::string_view> parts(sentences);
    for (int i = 0; i < sentences; ++i) {
        parts[i] = kFiller[i % kFiller.size()];
    }
    shuffle(parts, rng);
    const std::string planted = fmt::format("The secret code is {}.", code);
    parts.insert(parts.begin() + (std::int64_t{sentences} * depth + 50) / 100, planted);

    return fmt::format("{}\nWhat is the secret code?", fmt::join(parts, " "));
}

std::vector<int> choose_lengths(std::vector<int> lengths, std::optional<int> context) {
    const auto too_long = [&](int length) { return context && length >= *context; };
    if (lengths.empty()) {
        lengths.assign(kUsualLengths.begin(), kUsualLengths.end());
        std::erase_if(lengths, too_long);
        return lengths.empty() ? std::vector{*context / 2} : lengths;
    }
    if (const int longest = std::ranges::max(lengths); too_long(longest)) {
        fail("--lengths has {}, which leaves no room for an answer in the context of {}", longest,
             *context);
    }
    return lengths;
}

}  // namespace

Task recall_task() {
    return {.name = "recall",
            .metrics = {{"recall", holds_code}},
            .default_max_tokens = kRecallMaxTokens};
}

std::vector<Question> recall_questions(const RecallOptions& options, std::uint64_t seed,
                                       std::optional<int> context_length,
                                       FunctionRef<int(const std::string&)> count_tokens) {
    const std::vector<int> lengths = choose_lengths(options.lengths, context_length);

    // A prompt's tokens lie on a straight line through two measured prompts.
    const int sample_sentences = 2 * kFiller.size();
    const int bare = count_tokens(make_message(0, 0, "48213", CounterRng(0)));
    const int longer = count_tokens(make_message(sample_sentences, 0, "48213", CounterRng(0)));
    if (longer <= bare) {
        fail("the server's usage does not count prompt tokens, so no length can be met");
    }
    const double per_sentence = static_cast<double>(longer - bare) / sample_sentences;

    std::vector<Question> questions;
    for (const int length : lengths) {
        if (length < bare) {
            fail("--lengths has {}, but the question alone takes {} tokens", length, bare);
        }
        const int sentences = static_cast<int>((length - bare) / per_sentence);
        for (const int depth : options.depths) {
            for (int sample = 0; sample < options.samples; ++sample) {
                Question question = {.id = fmt::format("{}/{}/{}", length, depth, sample),
                                     .placement = Placement{length, depth}};
                const CounterRng rng = question_rng(seed, question);
                question.expected = std::to_string(10'000 + rng.bits(1) % 90'000);
                question.prompt = make_message(sentences, depth, question.expected, rng.fork(2));
                questions.push_back(std::move(question));
            }
        }
    }
    return questions;
}

}  // namespace halfbyte::eval
