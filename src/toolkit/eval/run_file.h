#pragma once

#include "toolkit/eval/run.h"

namespace halfbyte::eval {

void write_run(const std::filesystem::path& path, const TaskRun& run);

/// `path` is for messages.
TaskRun parse_run(const Json& json, const std::filesystem::path& path);
TaskRun read_run(const std::filesystem::path& path);

// A journal has a line for the run and then one for each answer, so that it can grow.

std::string journal_heading(const TaskRun& run);
std::string journal_entry(const TaskRun& run, const GradedAnswer& answer);

/// Passes over entries that a crash has torn. Nothing if not even the heading is whole.
std::optional<TaskRun> parse_journal(std::string_view text, const std::filesystem::path& path);

}  // namespace halfbyte::eval
