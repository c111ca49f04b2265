#pragma once

#include <optional>
#include <string>

#include "schedule/plan.h"

namespace halfbyte {

/// What an executor was sized for. No plan may exceed it.
struct Capacity {
    int vocab_size = 0;
    int context_length = 0;  // at most pages * page_size
    int page_size = 0;
    int pages = 0;
    int max_running = 0;
    int chunk_size = 0;
    Speculation speculation;
    int host_pages = 0;

    int max_rows() const { return chunk_size + max_running + speculation.rows; }
};

/// Runs plans, in the order given.
class Executor {
public:
    virtual ~Executor() = default;

    virtual Capacity capacity() const = 0;
    virtual Outcome run(const Plan& plan) = 0;

    /// No plan follows for now, so a step that is shared with other executors need not wait.
    virtual void rest() {}

    // The rest are safe from any thread.

    /// Why no step can succeed any more, such as a lost rank.
    virtual std::optional<std::string> failure() const { return std::nullopt; }

    /// How many shapes run default kernels for want of tuning.
    virtual int untuned_shapes() const { return 0; }

    /// `Outcome::expert_load`, added up.
    virtual std::vector<std::int64_t> expert_load() const { return {}; }
};

}  // namespace halfbyte
