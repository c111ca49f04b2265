#pragma once

// The float32 results of transformers that lie beside each fixture checkpoint.

#include <gtest/gtest.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "scheduler/request.h"

namespace halfbyte {

struct Expected {
    std::string name;
    std::vector<TokenId> prompt;
    std::vector<float> next_logprobs;
    std::vector<std::vector<TokenId>> top_ids;
    std::vector<std::vector<float>> top_logprobs;
    std::vector<TokenId> greedy_ids;
    std::vector<float> greedy_logprobs;
};

inline std::vector<Expected> read_expected(const std::filesystem::path& folder) {
    const Json file = read_json_file(folder / "expected.json");
    std::vector<Expected> cases;
    for (const auto& [name, values] : file.at("cases").items()) {
        Expected& one = cases.emplace_back(Expected{name});
        values.at("prompt_ids").get_to(one.prompt);
        values.at("next_logprob").get_to(one.next_logprobs);
        values.at("top5_ids").get_to(one.top_ids);
        values.at("top5_logprobs").get_to(one.top_logprobs);
        values.at("greedy").at("ids").get_to(one.greedy_ids);
        values.at("greedy").at("logprobs").get_to(one.greedy_logprobs);
    }
    return cases;
}

inline Request scoring_request(const Expected& expected, std::size_t new_tokens) {
    return {.prompt = expected.prompt,
            .sampling = {.temperature = 0, .top_logprobs = kMaxTopLogprobs},
            .max_new_tokens = static_cast<int>(new_tokens),
            .score_prompt = true};
}

/// The error of each of the prompt's next-token and top-five log-probabilities.
inline void add_errors(const Expected& expected, const Update& result, std::vector<float>& errors) {
    constexpr float kNotInTheTopTwenty = 10;

    ASSERT_EQ(result.finish, Finish::length) << result.error;
    ASSERT_EQ(result.prompt_scores.size(), expected.next_logprobs.size());
    for (std::size_t i = 0; i < expected.prompt.size(); ++i) {
        const bool last = i == result.prompt_scores.size();
        const ScoredToken& got = last ? result.tokens.front() : result.prompt_scores[i];
        if (!last) {
            errors.push_back(std::abs(got.logprob - expected.next_logprobs[i]));
        }
        for (std::size_t rank = 0; rank < expected.top_ids[i].size(); ++rank) {
            const auto found =
                std::ranges::find(got.top, expected.top_ids[i][rank], &TokenLogprob::id);
            errors.push_back(found == got.top.end()
                                 ? kNotInTheTopTwenty
                                 : std::abs(found->logprob - expected.top_logprobs[i][rank]));
        }
    }
}

}  // namespace halfbyte
