#pragma once

#include "base/function_ref.h"
#include "toolkit/eval/task.h"

namespace halfbyte::eval {

struct RecallOptions {
    std::vector<int> lengths;  // if empty, those of the usual ones that fit the context
    std::vector<int> depths = {0, 25, 50, 75, 100};
    int samples = 4;  // for each length and depth
};

/// The task without its questions, which depend on the model's tokens.
Task recall_task();

/// `count_tokens` gives the size of the whole prompt that a user's message makes. It is called
/// twice, on short messages.
std::vector<Question> recall_questions(const RecallOptions& options, std::uint64_t seed,
                                       std::optional<int> context_length,
                                       FunctionRef<int(const std::string&)> count_tokens);

}  // namespace halfbyte::eval
