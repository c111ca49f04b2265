#pragma once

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

}  // namespace halfbyte::eval
