#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/tokens.h"
#include "runtime/loading/model_options.h"

namespace halfbyte::kit {

struct SameBitsOptions {
    ModelOptions model;  // which must have an MTP layer
    int requests = 16;
    int max_tokens = 32;
};

struct Check {
    std::string name;
    bool passed = false;
    std::string detail;
};

struct Answer {
    std::vector<ScoredToken> prompt;
    std::vector<ScoredToken> output;
};

using Answers = std::vector<Answer>;

/// Passes if every token and log-probability is equal. Otherwise it names the first that is not.
Check compare_bits(std::string name, const Answers& got, const Answers& wanted);

/// Passes if the prompts' log-probabilities are as near as rounding leaves them.
Check compare_roughly(std::string name, const Answers& got, const Answers& wanted);

/// Serves the same requests alone, in a crowd and with MTP, and compares the answers with each
/// other and with the reference's. Each finding is passed on at once, as the next run may hang.
void check_same_bits(const SameBitsOptions& options,
                     const std::function<void(const Check&)>& on_check);

}  // namespace halfbyte::kit
