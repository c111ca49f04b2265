#pragma once

// The tasks that `halfbyte eval` asks a model.

#include "base/function_ref.h"
#include "toolkit/eval/task.h"

namespace halfbyte::eval {

struct Gsm8kOptions {
    std::string data;
    std::string shots_file;    // if empty, the examples are taken off the end of `data`
    std::optional<int> shots;  // 5, or 0 for a chat
    bool chat = false;
    std::optional<int> limit;
    int repeats = 1;
};

/// Prompts, stops and both extractions are those of lm-evaluation-harness's task `gsm8k`.
Task gsm8k_task(const Gsm8kOptions& options);

inline constexpr double kGpqaChance = 0.25;  // one option in four

struct GpqaOptions {
    std::string data;
    std::optional<int> limit;
    int repeats = 4;
};

/// Zero-shot multiple choice, with the options in a new order for each repeat.
Task gpqa_task(const GpqaOptions& options, std::uint64_t seed);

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
