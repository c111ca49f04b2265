#pragma once

#include <chrono>
#include <cstddef>

#include "base/requester.h"
#include "text/grammar/account.h"
#include "text/grammar/deadline.h"
#include "text/grammar/output_rules.h"

namespace halfbyte::grammar {

/// What a map adds to an entry, with a small key and value.
inline constexpr std::size_t kAroundEntry = 128;

/// The time and the memory of compiling one grammar.
struct CompileMeter {
    explicit CompileMeter(const GrammarLimits& limits, const Requester& requester = {})
        : time("compiling the grammar", limits.compile_time, requester.left),
          memory(requester.reservation(), limits.grammar_bytes) {}

    /// For what lasts until compiling ends.
    void keep(std::size_t bytes) {
        time.spend(bytes / 16);
        memory.take(bytes);
    }

    Deadline time;
    Account memory;
};

/// Unlike a fault in one keyword, such an error is neither passed over nor reworded.
inline bool is_from_meter(const Error& error) {
    return dynamic_cast<const OutOfTime*>(&error) || dynamic_cast<const OutOfMemory*>(&error) ||
           dynamic_cast<const OverBudget*>(&error) || dynamic_cast<const Abandoned*>(&error);
}

}  // namespace halfbyte::grammar
