#pragma once

#include <cstddef>
#include <string_view>

#include "base/requester.h"
#include "text/grammar/account.h"
#include "text/grammar/deadline.h"
#include "text/grammar/output_rules.h"

namespace halfbyte::grammar {

/// What a map adds to an entry, with a small key and value.
inline constexpr std::size_t kAroundEntry = 128;

/// Holds the compiling of one grammar to its own limits of processor time and memory. A `Meter` has
/// no limits of its own, and only charges a request's work to the server's budget.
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

/// Of a schema, a regex or a Lark grammar. `name` begins the error's message.
inline void check_size(std::string_view source, std::string_view name,
                       const GrammarLimits& limits) {
    if (source.size() > limits.schema_bytes) {
        fail("{} has {} bytes, but the limit is {} (--max-schema-bytes)", name, source.size(),
             limits.schema_bytes);
    }
}

/// Unlike a fault in one keyword, such an error is neither passed over nor reworded.
inline bool is_from_meter(const Error& error) {
    return dynamic_cast<const OutOfTime*>(&error) || dynamic_cast<const OutOfMemory*>(&error) ||
           dynamic_cast<const OverBudget*>(&error) || dynamic_cast<const Abandoned*>(&error);
}

}  // namespace halfbyte::grammar
