#pragma once

#include <string>
#include <vector>

#include "base/log.h"
#include "cli/flags/flags.h"

namespace halfbyte {

struct SglangOptions {
    std::vector<std::string> notes;  // for the log
    std::string tokenizer_path;
    LogLevel log_level = LogLevel::info;
};

/// SGLang's flags that have no counterpart here. One that cannot change a result is accepted with a
/// note. One that would is refused by name.
Flags sglang_flags(SglangOptions& options);

/// Logs the notes. Throws Error if the tokenizer is not the model's.
void apply_sglang_options(const SglangOptions& options, const std::string& model_path);

}  // namespace halfbyte
