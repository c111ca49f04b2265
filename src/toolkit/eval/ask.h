#pragma once

#include "base/function_ref.h"
#include "toolkit/eval/endpoint.h"
#include "toolkit/eval/run.h"

namespace halfbyte::eval {

/// A run with no answers yet.
TaskRun new_run(const Task& task, const Decoding& decoding);

/// Asks the questions that `run` has no answer to, and leaves its answers in the task's order.
/// `on_answer` sees each before `run` has it. Throws if the server goes away or answers nothing.
void ask_questions(const Task& task, const Decoding& decoding, int concurrency, Endpoint& endpoint,
                   TaskRun& run, FunctionRef<void(const GradedAnswer&)> on_answer);

}  // namespace halfbyte::eval
