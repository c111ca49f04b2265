#pragma once

// Cuts a workload's prompts from a data set. Each piece of a prompt is a few random words, and then
// text that ends with a question, a line or a sentence. The words keep pieces apart in a server's
// cache, however small the file. The cut that makes the length exact is at the front, far from
// where the model goes on. No stretch of the file comes twice in one prompt.

#include <span>
#include <string>
#include <vector>

#include "toolkit/bench/dataset.h"
#include "toolkit/bench/workload.h"

namespace halfbyte::bench {

struct DatasetPrompt {
    std::vector<TokenId> tokens;  // their text is tokenized to the same
    int random_words = 0;
};

/// Requests that begin with the same pieces begin with the same tokens.
DatasetPrompt cut_prompt(const Dataset& dataset, const Request& request);

/// The ways in which the prompts of these requests are unlike real ones, with the numbers.
std::vector<std::string> prompt_warnings(const Dataset& dataset, std::span<const Request> requests);

}  // namespace halfbyte::bench
