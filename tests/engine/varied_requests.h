#pragma once

#include <algorithm>
#include <array>
#include <random>

#include "scheduler/request.h"

namespace halfbyte {

/// Eight requests whose prompts share prefixes; one is longer than a split of attention's keys.
inline std::vector<Request> varied_requests() {
    std::mt19937 random(11);
    std::vector<TokenId> text(270);
    std::ranges::generate(text, [&] { return static_cast<TokenId>(random() % 256); });

    std::vector<Request> requests;
    for (const int length : {270, 15, 16, 17, 100, 1, 61, 100}) {
        const int index = static_cast<int>(requests.size());
        Request& request = requests.emplace_back();
        request.prompt.assign(text.begin(), text.begin() + length);
        request.prompt.back() = index;
        request.max_new_tokens = 24;
        request.score_prompt = index == 4 || index == 6;
        request.sampling = {.temperature = std::array{0.0F, 1.1F, 4.0F}[index % 3],
                            .top_p = 0.9F,
                            .seed = random(),
                            .top_logprobs = 3};
        if (index % 2 == 1) {
            request.sampling.repetition_penalty = 1.3F;
            request.sampling.frequency_penalty = 0.4F;
            request.sampling.logit_bias = {{index, 2}};
        }
    }
    // One token over and over makes keys that differ by position alone, and so ties.
    std::ranges::fill(requests.back().prompt, 9);
    return requests;
}

}  // namespace halfbyte
