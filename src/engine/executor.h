#pragma once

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

    int max_rows() const { return chunk_size + max_running + speculation.rows; }
};

/// Runs plans, in the order given.
class Executor {
public:
    virtual ~Executor() = default;

    virtual Capacity capacity() const = 0;
    virtual Outcome run(const Plan& plan) = 0;

    /// How many shapes run default kernels for want of tuning. Safe from any thread.
    virtual int untuned_shapes() const { return 0; }
};

}  // namespace halfbyte
