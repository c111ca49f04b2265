#pragma once

#include <chrono>
#include <cstddef>

#include "cli/flags/flags.h"
#include "runtime/loading/model_options.h"
#include "server/request_limits.h"

namespace halfbyte {

/// The limits that `serve` itself applies.
struct ProcessLimits {
    std::size_t budget_bytes = 0;  // 0 suits it to the model
    std::chrono::milliseconds shutdown_timeout = std::chrono::seconds(10);
    std::chrono::milliseconds watchdog_timeout = std::chrono::seconds(1800);
};

Flags limit_flags(ModelOptions& model, Limits& limits, ProcessLimits& process);

}  // namespace halfbyte
